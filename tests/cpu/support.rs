//! Runs an operator on the reference's values.

use convkit_cpu::tuning::{
    ChannelLanes, Gemm, PositionLanes, Row, RowBlock, Tuning, WeightGrad, Windows, Winograd,
};
use convkit_cpu::{Context, Element, Isa, Plan};
use convkit_geometry::Op;
use convkit_geometry::operator::Named;
use convkit_reference::Sample;
use convkit_reference::operands::{narrow, slices, widen};

pub fn audited(isa: Isa) -> Context {
    Context { isa, audit: true, ..Context::current() }
}

pub fn run<T: Element>(context: &Context, op: &Op, inputs: &Named<Vec<f64>>) -> Named<Vec<f64>> {
    let plan = Plan::<T>::new(op, context).unwrap();
    widen(plan.run(slices(&narrow(op, inputs, T::from_f64))))
}

/// Against the reference.
pub fn check<T: Element>(context: &Context, sample: &Sample) {
    let tolerance = if size_of::<T>() == 4 { sample.f32_tolerance() } else { 1e-11 };
    let path = format!(
        "{} in {}, forcing {:?}",
        context.isa.name(),
        std::any::type_name::<T>(),
        context.kernel
    );
    sample.assert_results(&run::<T>(context, &sample.op, &sample.inputs), tolerance, &path);
}

pub fn bits(outputs: &Named<Vec<f64>>) -> Vec<u64> {
    outputs.values().flatten().map(|value| value.to_bits()).collect()
}

/// So small that a small geometry is cut into many blocks, tasks and splits, and is streamed.
pub const TINY_BLOCKS: Tuning = Tuning {
    streamed_bytes: 1,
    work_per_thread: 1.0,
    gemm: Gemm {
        panel_rows: 70,
        panel_bytes: 1,
        sums_bytes: 1,
        most_cells: 1,
        thin_rows: 8,
        fewest_cells: 1,
        grad_rows: 30,
        grad_cells: 1,
        fewest_split_cells: 1,
    },
    channel_lanes: ChannelLanes {
        panel_bytes: 2048,
        sums_bytes: 1024,
        slab_bytes: 4096,
        most_cells: 11,
        fewest_cells: 3,
    },
    position_lanes: PositionLanes {
        sums_bytes: 1024,
        slab_bytes: 1024,
        most_cells: 70,
        pointwise_cells: 20,
    },
    depthwise_slab_bytes: 16 << 10,
    depthwise_box_bytes: 2048,
    weight_grad: WeightGrad { grad_bytes: 600, slab_bytes: 2048, task_rows: 30, task_work: 1e3 },
    winograd: Winograd {
        image_bytes: 1,
        fewest_tiles: 1,
        fewest_tiles_for_distant_weights: 1,
        sums_bytes: 1,
        round_bytes: 1,
        fewest_round_tiles: 5,
        grad_sums_bytes: 1,
        ..Tuning::DEFAULT.winograd
    },
    row: Row {
        time_lanes: RowBlock { steps: 1, bytes: 1024 },
        channel_lanes: RowBlock { steps: 1, bytes: 1024 },
        sweep_bytes: 2048,
        ..Tuning::DEFAULT.row
    },
    windows: Windows { image_block: 37, window_block: 19 },
    sparse_task_work: 1e3,
    sparse_pool_rows: 3,
    ..Tuning::DEFAULT
};
