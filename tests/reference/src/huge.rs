//! Dense layers that are too large to run, for tests of plans.

use convkit_geometry::Op;
use convkit_geometry::conv::{Conv, ConvGeometry, Epilogue};
use convkit_geometry::limits::{MAX_ELEMENTS, MAX_WEIGHT_ELEMENTS};
use convkit_geometry::norm::Sets;
use convkit_geometry::resample::{InterpolateMode, Target};
use convkit_geometry::row::RowRequest;
use convkit_geometry::sparse::Map;
use fastrand::Rng;

use crate::ops::{self, BOTH};
use crate::random::{activation, random_pairs};
use crate::shapes::Shape;
use crate::values::pick;

/// From 1 to `most`, with each order of magnitude equally likely.
fn spread(rng: &mut Rng, most: usize) -> usize {
    (most.max(1) as f64).powf(rng.f64()).round() as usize
}

/// Up to 4,096 channels, 31 taps along an axis, and 2^36 elements in a tensor.
pub(crate) fn shape(rng: &mut Rng) -> Shape {
    loop {
        let shape = any_shape(rng);
        let [inputs, outputs] = shape.channels.map(|count| count as f64);
        let volume = |lens: [usize; 3]| lens.iter().map(|&len| len as f64).product::<f64>();
        let image = shape.batch as f64 * inputs.max(outputs) * volume(shape.size);
        let weight = inputs * outputs / shape.groups as f64 * volume(shape.kernel);
        if image <= MAX_ELEMENTS as f64 && weight <= MAX_WEIGHT_ELEMENTS as f64 {
            return shape;
        }
    }
}

fn any_shape(rng: &mut Rng) -> Shape {
    let axes = rng.usize(1..=3);
    let along = |value: usize| std::array::from_fn(|axis| if axis < 3 - axes { 1 } else { value });
    let groups = pick(rng, [1, 1, 1, 2, 32, 1024]);
    let channels = [(); 2].map(|()| groups * spread(rng, 4096 / groups));
    let taps = pick(rng, if axes == 3 { [1, 2, 3, 3, 5, 7] } else { [1, 3, 3, 7, 16, 31] });
    let stride = along(pick(rng, [1, 1, 1, 2, 4, taps]));
    let dilation = along(pick(rng, [1, 1, 1, 2, 18]));
    let kernel: [usize; 3] = along(taps);
    let longest: [usize; 3] = along(1 << (30 / axes));
    let length = |axis: usize| (kernel[axis] - 1) * dilation[axis] + spread(rng, longest[axis]);
    let size = std::array::from_fn(length);
    Shape { groups, stride, dilation, ..Shape::new(spread(rng, 64), channels, size, kernel) }
}

pub(crate) fn winograd(rng: &mut Rng) -> ConvGeometry {
    loop {
        let algorithms = shape(rng).geometry().algorithms();
        if algorithms.len() > 1 {
            return algorithms[rng.usize(1..algorithms.len())];
        }
    }
}

pub(crate) fn fused(rng: &mut Rng) -> Vec<Op> {
    let geometry = if rng.bool() { shape(rng).geometry() } else { winograd(rng) };
    let epilogue = Epilogue {
        bias: true,
        norm: Some(1e-5),
        residual: true,
        activation: activation(rng),
        keeps_argument: true,
    };
    vec![Conv { geometry, transposed: rng.bool(), epilogue }.into()]
}

pub(crate) fn sparse(rng: &mut Rng) -> Vec<Op> {
    let rows = [spread(rng, 20_000), spread(rng, 20_000)];
    let taps: Vec<_> =
        (0..pick(rng, [1, 8, 27, 125])).map(|_| random_pairs(rng, rows, 40)).collect();
    let map = Map::from_pairs(rows[0], rows[1], &taps).expect("pairs in range");
    ops::sparse(&map, [spread(rng, 4096), spread(rng, 4096)])
}

pub(crate) fn row(rng: &mut Rng) -> Vec<Op> {
    let kernel = spread(rng, 1024);
    let dilation = pick(rng, [1, 1, 2, 512, 1 << 16]);
    let request = RowRequest {
        stride: pick(rng, [1, 1, 2, 5, 320]),
        dilation,
        padding: (dilation * (kernel - 1), 0),
        activation: activation(rng),
        ..ops::causal(kernel, rng.bool())
    };
    let batch = spread(rng, 64);
    let channels = spread(rng, 16_384);
    let steps = spread(rng, (MAX_ELEMENTS as usize / (batch * channels)).min(1 << 30));
    ops::row(ops::row_geometry(request, [batch, channels, steps], kernel), BOTH)
}

/// With so few channels that the columns stay within the limit.
pub(crate) fn columns(rng: &mut Rng) -> Vec<Op> {
    loop {
        let shape = Shape { batch: 1, channels: [1; 2], ..shape(rng) };
        let entries: usize = shape.size.iter().chain(&shape.kernel).product();
        if entries as u64 <= MAX_ELEMENTS / 8 {
            return ops::columns(ops::columns_geometry(&shape, 3).with_average(rng.bool()));
        }
    }
}

pub(crate) fn norm(rng: &mut Rng) -> Vec<Op> {
    let channels = 4 * spread(rng, 1024);
    let batch = spread(rng, 1 << 20);
    let positions = spread(rng, MAX_ELEMENTS as usize / (batch * channels));
    let sets = pick(
        rng,
        [Sets::Groups(4), Sets::Groups(channels), Sets::Channels, Sets::Fixed, Sets::Positions],
    );
    ops::norm(sets, &[batch, channels, positions], activation(rng), BOTH)
}

pub(crate) fn pool(rng: &mut Rng) -> Vec<Op> {
    ops::pool(ops::pool_geometry(&shape(rng), 3, false))
}

pub(crate) fn resample(rng: &mut Rng) -> Vec<Op> {
    let shape = shape(rng);
    let image = [&[shape.batch, shape.channels[0]], &shape.size[..]].concat();
    let smaller = shape.size.map(|len| spread(rng, len));
    let linear = ops::resize(&image, Target::Size(smaller.into()), InterpolateMode::Linear, false);
    [linear, ops::adaptive_pool(&image, &smaller), ops::avg_pool(&shape, 3, false, true)].concat()
}

pub(crate) fn activations(rng: &mut Rng) -> Vec<Op> {
    let shape = [spread(rng, 1 << 17), 2 * spread(rng, 1 << 18)];
    [
        ops::activation(activation(rng), &shape),
        ops::glu(&shape, 1),
        ops::cat(&shape, 1, &[shape[1] / 2; 2]),
    ]
    .concat()
}
