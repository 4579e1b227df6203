//! The launches of the operators that only stream through memory: how many, how large, and of which
//! shaders.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use convkit_cubecl::{Context, Plan};
use convkit_gates::recorder::{Launch, Recorder, Target};
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::{Kind, Operand};
use convkit_geometry::{Activation, Op};
use convkit_reference::ops;
use convkit_reference::shapes::Shape;
use cubecl::Runtime;
use cubecl::ir::{ElemType, FloatKind};

const TARGET: Target = Target::Webgpu;
/// Two for each multiprocessor of an H100.
const FULL_GRID: u32 = 264;
const WEBGPU_BUFFERS: usize = 8;

fn launches(op: &Op) -> Vec<Launch> {
    /// A target has one log for the whole process.
    static LOG: Mutex<()> = Mutex::new(());
    let _alone = LOG.lock().unwrap_or_else(PoisonError::into_inner);
    let context = Context::of::<Recorder>(&TARGET, ElemType::Float(FloatKind::F32).into());
    let inputs = op.inputs().map(|_, spec| {
        let buffer = Recorder::client(&TARGET).empty(spec.len() * size_of::<f32>());
        if spec.kind == Kind::Index { Operand::Index(buffer) } else { Operand::Float(buffer) }
    });
    Plan::new(op, &context).unwrap().run::<Recorder>(&TARGET, inputs).unwrap();
    Recorder::take_log(TARGET).launches
}

/// What a layer runs, forward and backward.
fn norm(sets: Sets, shape: &[usize]) -> Vec<Op> {
    let mut ops = ops::norm_and_residual(sets, shape, Activation::Silu, ops::BOTH);
    ops.retain(|op| !matches!(op, Op::Moments(_)));
    ops
}

/// Every kind of norm, of images with 24 channels and of as many rows as those have positions.
fn norms(batch: usize, [height, width]: [usize; 2]) -> Vec<Op> {
    let kinds = [Sets::Channels, Sets::Fixed, Sets::Groups(3), Sets::Groups(24), Sets::Positions];
    let of_kind =
        |sets| [norm(sets, &[batch, 24, height, width]), norm(sets, &[batch * height * width, 24])];
    kinds.into_iter().flat_map(of_kind).flatten().collect()
}

/// All the other operators, of images with 24 channels.
fn others(batch: usize, [height, width]: [usize; 2]) -> Vec<Op> {
    let image = [batch, 24, height, width];
    let windows = |side| Shape::new(batch, [24, 24], [1, height, width], [1, side, side]);
    [
        vec![ops::channel_sum([batch, 24, height * width])],
        ops::pool(ops::pool_geometry(&windows(3), 2, false)),
        ops::avg_pool(&windows(3), 2, false, true),
        ops::adaptive_pool(&image, &[1, 1]),
        ops::columns(ops::columns_geometry(&windows(3), 2).with_average(true)),
        ops::cat(&image, 1, &[5, 19]),
        ops::glu(&image, 1),
        ops::activation(Activation::Gelu, &[batch, 3, height, width]),
    ]
    .concat()
}

#[test]
fn a_norm_takes_at_most_two_launches_each_way_within_webgpu_s_bindings() {
    for op in [norms(1, [1, 1]), norms(8, [56, 57])].concat() {
        let launches = launches(&op);
        let most = if matches!(op, Op::Norm(_)) { 1 } else { 2 };
        assert!((1..=most).contains(&launches.len()), "{op}: {launches:?}");
        assert!(launches.iter().all(|launch| launch.buffers <= WEBGPU_BUFFERS), "{op}");
    }
}

#[test]
fn large_tensors_fill_the_grid() {
    let patches = Shape {
        stride: [1, 16, 16],
        padding: [(0, 0); 3],
        ..Shape::new(32, [3, 3], [1, 224, 224], [1, 16, 16])
    };
    let ops = [
        norms(8, [96, 97]),
        norm(Sets::Groups(4), &[100_000, 32]),
        norm(Sets::Channels, &[1, 1, 2_000_000]),
        norm(Sets::Channels, &[32, 512, 7, 7]),
        ops::columns(ops::columns_geometry(&patches, 2)),
        ops::adaptive_pool(&[32, 512, 7, 7], &[1, 1]),
    ];
    for op in ops.concat() {
        for launch in launches(&op) {
            let cubes: u32 = launch.cubes.unwrap().iter().product();
            assert!(cubes >= FULL_GRID, "{op}: {launch:?}");
        }
    }
}

#[test]
fn other_sizes_need_no_other_shader() {
    let shaders = |batch, size: [usize; 2]| {
        let mut ops = [norms(batch, size), others(batch, size)].concat();
        // In a small image, fewer of these windows can hold one entry.
        let wide = Shape::new(batch, [1, 1], [1, size[0], size[1]], [1, 13, 13]);
        ops.extend(ops::pool(ops::pool_geometry(&wide, 2, false)));
        ops.extend(ops::columns(ops::columns_geometry(&wide, 2)));
        ops.iter().flat_map(launches).map(|launch| launch.shader_id()).collect::<HashSet<_>>()
    };
    let first = shaders(2, [16, 16]);
    for (batch, size) in [(1, [1, 1]), (3, [1, 2]), (1, [7, 7]), (5, [13, 18]), (4, [150, 161])] {
        let new: Vec<_> = shaders(batch, size).difference(&first).cloned().collect();
        assert!(new.is_empty(), "a batch of {batch} at {size:?} compiles {new:?}");
    }
}
