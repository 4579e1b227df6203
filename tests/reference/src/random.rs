//! Every pass of one random small geometry, for each family.

use convkit_geometry::activation::ActivationGrad;
use convkit_geometry::conv::{Conv, Epilogue, Pass};
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Wanted;
use convkit_geometry::resample::{InterpolateMode, PaddingMode, Target};
use convkit_geometry::row::RowRequest;
use convkit_geometry::sparse::{self, Grid, Map, Sites};
use convkit_geometry::{Activation, Op, internal};
use fastrand::Rng;

use crate::ops::{self, BOTH, columns_geometry, row_geometry};
use crate::pool::has_a_window_of_padding;
use crate::shapes::Shape;
use crate::values::pick;

/// What several families draw.
pub(crate) struct Common {
    activation: Activation,
    pub batch: usize,
    wanted: Wanted,
    pub channels: usize,
}

impl Common {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        let no_input = Wanted { input: false, ..BOTH };
        let no_parameters = Wanted { parameters: false, ..BOTH };
        Self {
            activation: activation(rng),
            batch: pick(rng, [0, 1, 1, 1, 2, 2, 3, 5]),
            wanted: pick(rng, [BOTH, BOTH, no_input, no_parameters]),
            channels: up_to(rng, [3, 9, 70]),
        }
    }
}

pub(crate) fn activation(rng: &mut Rng) -> Activation {
    use Activation::{Gelu, HardSwish, Identity, LeakyRelu, Relu, Relu6, Sigmoid, Silu, Tanh};
    let others = [LeakyRelu(0.25), Silu, Relu6, Gelu, HardSwish, Sigmoid, Tanh];
    let other = pick(rng, others);
    pick(rng, [Identity, Relu, other, other])
}

fn direct_shape(rng: &mut Rng, batch: usize) -> Shape {
    match rng.usize(..6) {
        0 => Shape::random_depthwise(rng),
        _ => Shape { batch: batch.min(3), ..Shape::random(rng) },
    }
}

pub(crate) fn conv(rng: &mut Rng, common: Common) -> Vec<Op> {
    ops::conv(direct_shape(rng, common.batch).geometry())
}

pub(crate) fn winograd(rng: &mut Rng) -> Vec<Op> {
    let algorithms = Shape::random_winograd(rng).geometry().algorithms();
    ops::conv(algorithms[rng.usize(1..algorithms.len())])
}

pub(crate) fn fused(rng: &mut Rng, Common { activation, batch, .. }: Common) -> Vec<Op> {
    let shape =
        if rng.usize(..4) == 0 { Shape::random_winograd(rng) } else { direct_shape(rng, batch) };
    let algorithms = shape.geometry().algorithms();
    let geometry = algorithms[rng.usize(..algorithms.len())];
    let epilogue = Epilogue {
        bias: false,
        norm: rng.bool().then_some(1e-5),
        residual: rng.bool(),
        activation,
        keeps_argument: rng.bool(),
    };
    let derivative = ActivationGrad { activation, spec: geometry.result_spec(Pass::Forward) };
    vec![Conv { geometry, transposed: rng.bool(), epilogue }.into(), derivative.into()]
}

pub(crate) fn sparse(rng: &mut Rng, common: Common) -> Vec<Op> {
    let map = if rng.bool() { map_of_sites(rng) } else { map_of_pairs(rng) };
    ops::sparse(&map, [common.channels, up_to(rng, [3, 9, 70])])
}

pub(crate) fn row(
    rng: &mut Rng,
    Common { activation, batch, wanted, channels }: Common,
) -> Vec<Op> {
    let kernel = up_to(rng, [4, 9, 40]);
    let stride = pick(rng, [1, 1, 1, 2, 3, 7]);
    let dilation = pick(rng, [1, 1, 1, 2, 3, 8, 100]);
    let reach = dilation * (kernel - 1) + 1;
    let padding = (rng.usize(..reach + 3), rng.usize(..reach + 3));
    let steps = reach.saturating_sub(padding.0 + padding.1) + up_to(rng, [3, 20, 200]);
    let lengths = rng.bool().then(|| (0..batch).map(|_| rng.usize(..=steps)).collect());
    let request =
        RowRequest { stride, dilation, padding, channels_first: rng.bool(), activation, lengths };
    ops::row(row_geometry(request, [batch, channels, steps], kernel), wanted)
}

pub(crate) fn columns(rng: &mut Rng, Common { batch, channels, .. }: Common) -> Vec<Op> {
    let mut shape = Shape { batch, channels: [channels.min(4); 2], ..Shape::random(rng) };
    if rng.usize(..3) == 0 {
        // As for patches: enough long windows to fill the widest vector.
        (shape.kernel[2], shape.stride[2], shape.size[2]) =
            (rng.usize(4..10), rng.usize(4..10), rng.usize(30..200));
    }
    ops::columns(columns_geometry(&shape, rng.usize(1..=3)).with_average(rng.bool()))
}

pub(crate) fn pool(rng: &mut Rng, Common { batch, channels, .. }: Common) -> Vec<Op> {
    loop {
        let shape = Shape { batch, channels: [channels.min(19); 2], ..Shape::random(rng) };
        let geometry = ops::pool_geometry(&shape, rng.usize(1..=3), rng.bool());
        if !has_a_window_of_padding(&geometry) {
            return ops::pool(geometry);
        }
    }
}

pub(crate) fn norm(
    rng: &mut Rng,
    Common { activation, batch, wanted, channels }: Common,
) -> Vec<Op> {
    let groups = up_to(rng, [1, 3, 5]);
    let (sets, shape) =
        match pick(rng, [Sets::Groups(groups), Sets::Channels, Sets::Fixed, Sets::Positions]) {
            sets @ Sets::Positions => (sets, vec![batch, 7 + channels, up_to(rng, [1, 20, 300])]),
            sets @ Sets::Groups(_) if rng.usize(..4) == 0 => {
                (sets, vec![batch, groups * (7 + channels)])
            }
            sets @ Sets::Groups(_) => {
                (sets, vec![batch, groups * channels.min(4), 7 + up_to(rng, [5, 90, 700])])
            }
            sets if rng.bool() => (sets, vec![batch * (7 + up_to(rng, [5, 90, 200])), channels]),
            sets => (sets, vec![batch, channels, 2, 3 + up_to(rng, [5, 20, 90])]),
        };
    ops::norm_and_residual(sets, &shape, activation, wanted)
}

pub(crate) fn resample(rng: &mut Rng, Common { batch, channels, .. }: Common) -> Vec<Op> {
    use InterpolateMode::{Linear, Nearest, NearestExact};
    use PaddingMode::{Circular, Reflect, Replicate, Zeros};
    let rank = rng.usize(1..=3);
    let longest = [[5, 40, 900], [3, 9, 40], [2, 5, 12]][rank - 1];
    let [size, other_size] =
        [(); 2].map(|()| Vec::from_iter((0..rank).map(|_| up_to(rng, longest))));
    let channels = channels.min(19);
    let image = [&[batch, channels], &size[..]].concat();
    let mode = pick(rng, [Nearest, NearestExact, Linear, Linear]);
    match rng.usize(..6) {
        5 => {
            let image =
                [batch, channels.min(3), rng.usize(1..4), rng.usize(1..12), rng.usize(12..40)];
            let scales = [
                pick(rng, [1.0, 1.5, 2.0]),
                pick(rng, [2.0, 2.3, 3.0]),
                pick(rng, [1.05, 2.0, 2.3]),
            ];
            ops::resize(&image, Target::Scale(scales.into()), mode, rng.bool())
        }
        0 => {
            let shape = Shape { batch, channels: [channels; 2], ..Shape::random(rng) };
            ops::avg_pool(&shape, rank, rng.bool(), rng.bool())
        }
        1 => ops::adaptive_pool(&image, &other_size),
        2 => ops::resize(&image, Target::Size(other_size), mode, rng.bool()),
        3 => {
            let scale = |&len: &usize| {
                pick(rng, [0.37f64, 0.5, 1.05, 1.5, 2.0, 2.3]).max(1.001 / len as f64)
            };
            let target = Target::Scale(size.iter().map(scale).collect());
            ops::resize(&image, target, mode, rng.bool())
        }
        _ => {
            let mode = pick(rng, [Zeros, Reflect, Replicate, Circular]);
            let amounts = |&len: &usize| {
                let most = len - usize::from(mode == Reflect);
                (rng.usize(..=most), rng.usize(..=most))
            };
            ops::pad(&image, mode, &size.iter().map(amounts).collect::<Vec<_>>())
        }
    }
}

pub(crate) fn activations(
    rng: &mut Rng,
    Common { activation, batch, channels, .. }: Common,
) -> Vec<Op> {
    // A single value could lie where the activation is too flat for an error to be measured.
    let mut shape = [batch, channels, 15 + up_to(rng, [3, 30, 300])];
    let alone = ops::activation(activation, &shape);
    let axis = rng.usize(..3);
    shape[axis] *= 2;
    let lengths: Vec<_> = (0..up_to(rng, [2, 3, 8])).map(|_| rng.usize(1..6)).collect();
    let joined = ops::cat(&[batch.max(1), channels, rng.usize(1..40)], axis, &lengths);
    [alone, ops::glu(&shape, axis), joined].concat()
}

/// From 1 to one of the `limits`, so that small numbers stay common.
fn up_to(rng: &mut Rng, limits: [usize; 3]) -> usize {
    let limit = pick(rng, limits);
    rng.usize(1..=limit)
}

pub(crate) fn random_pairs(
    rng: &mut Rng,
    [inputs, outputs]: [usize; 2],
    len: usize,
) -> Vec<(usize, usize)> {
    (0..len).map(|_| (rng.usize(..inputs), rng.usize(..outputs))).collect()
}

/// Any pairs, some of them twice.
fn map_of_pairs(rng: &mut Rng) -> Map {
    let rows = [(); 2].map(|()| up_to(rng, [2, 20, 100]));
    let lens: Vec<usize> = (0..rng.usize(1..6)).map(|_| up_to(rng, [1, 10, 80]) - 1).collect();
    let taps: Vec<_> = lens.into_iter().map(|len| random_pairs(rng, rows, len)).collect();
    Map::from_pairs(rows[0], rows[1], &taps).expect("pairs in range")
}

/// A window over a cloud of 1 to 3 axes, which may be empty; half the time transposed.
fn map_of_sites(rng: &mut Rng) -> Map {
    let axes = rng.usize(1..=3);
    let mut sites: Vec<Vec<i32>> = (0..up_to(rng, [3, 20, 90]) - 1)
        .map(|_| {
            (0..=axes).map(|axis| if axis == 0 { rng.i32(0..2) } else { rng.i32(-4..4) }).collect()
        })
        .collect();
    sites.sort();
    sites.dedup();
    rng.shuffle(&mut sites);
    let sites = Sites::new(&sites.concat(), Grid::new(axes)).expect("distinct sites");
    let [kernel, stride] =
        [3, 2].map(|most| (0..axes).map(|_| rng.usize(1..=most)).collect::<Vec<_>>());
    let window = sparse::Window::new(kernel).with_stride(stride);
    let (_, map) =
        internal::down(&sites, &window, None, rng.bool()).expect("a window that suits the sites");
    if rng.bool() { map.reversed() } else { map }
}
