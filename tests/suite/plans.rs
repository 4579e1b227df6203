//! Which plans a call ran, and on what.

use burn::prelude::*;
use convkit_geometry::Op;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::plan::{Summary, recorder};
use convkit_reference::shapes::Shape;

/// The plans that ran, in order.
pub type Plans = Vec<(Op, Summary)>;

/// Those of `call` that have an operand of each of these shapes. Other tests run meanwhile, so none
/// of them may use the same.
pub fn plans_on(shapes: &[&[usize]], call: impl FnOnce()) -> Plans {
    let has_operand = |op: &Op, shape: &[usize]| {
        op.inputs().into_iter().chain(op.outputs()).any(|(_, spec)| spec.shape == shape)
    };
    let mut plans = recorder::plans_run_by(call);
    plans.retain(|(op, _)| shapes.iter().all(|shape| has_operand(op, shape)));
    plans
}

// On Burn 0.22: pub use crate::devices::is_gpu;
// Only on Burn 0.21.
pub fn is_gpu<B: Backend>() -> bool {
    std::any::type_name::<B>().contains("CubeBackend")
}

/// The widest instruction set that this machine has and `CONVKIT_MAX_ISA` allows.
fn best_instruction_set() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    let [avx512, avx2] = [
        is_x86_feature_detected!("avx512f"),
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let [avx512, avx2] = [false; 2];
    let neon = cfg!(target_arch = "aarch64");
    let widest_first = [("avx512", avx512), ("avx2", avx2), ("neon", neon), ("portable", true)];

    let limit = std::env::var("CONVKIT_MAX_ISA").unwrap_or_default();
    let first = widest_first.iter().position(|(name, _)| *name == limit).unwrap_or(0);
    widest_first[first..].iter().find(|(_, is_present)| *is_present).unwrap().0
}

/// Exactly these `operators` ran, in this order, and on the processor that `B` is for. Returns the
/// kernel of each.
#[track_caller]
pub fn assert_own_kernels<B: Backend>(plans: &Plans, operators: &[&str]) -> Vec<&'static str> {
    let processor = if is_gpu::<B>() { "CubeCL" } else { best_instruction_set() };
    let ran: Vec<_> = plans.iter().map(|(op, summary)| (op.name(), summary.processor)).collect();
    let expected: Vec<_> = operators.iter().map(|&operator| (operator, processor)).collect();
    assert_eq!(ran, expected);
    let kernels: Vec<_> = plans.iter().map(|(_, summary)| summary.kernel).collect();
    assert!(!kernels.contains(&Summary::ZEROS), "{plans:?}");
    kernels
}

/// The plans of `call` for a dense convolution, which no other test may use.
pub fn conv_plans(shape: &Shape, call: impl FnOnce()) -> Plans {
    let shapes = Pass::ALL.map(|pass| shape.geometry().result_shape(pass));
    plans_on(&shapes.each_ref().map(Vec::as_slice), call)
}

/// The geometry and the pass of a dense convolution's operator.
#[track_caller]
pub fn conv_pass(op: &Op) -> (ConvGeometry, Pass) {
    if let Op::Conv(conv) = op {
        return (conv.geometry, conv.pass());
    }
    let Op::ConvWeightGrad(grad) = op else { panic!("{op} is no pass of a convolution") };
    (grad.geometry, Pass::WeightGrad)
}

/// As [`assert_own_kernels`], for passes of a dense convolution.
#[track_caller]
pub fn assert_own_passes<B: Backend>(plans: &Plans, passes: &[Pass]) -> Vec<&'static str> {
    assert_eq!(plans.iter().map(|(op, _)| conv_pass(op).1).collect::<Vec<_>>(), passes);
    let operator = |&pass| if pass == Pass::WeightGrad { "ConvWeightGrad" } else { "Conv" };
    assert_own_kernels::<B>(plans, &passes.iter().map(operator).collect::<Vec<_>>())
}
