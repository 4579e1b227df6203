//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::time::Instant;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};
use convkit_geometry::Op;

use super::host::{HostTensor, run_once};
use super::memo::Memo;
use super::packed;
use crate::operands::{Tensors, leading};

/// The target under which the time of each call is logged.
const TIMES: &str = "burn_convkit::times";

/// The outputs of `op`. Half types are computed in f32.
pub(super) fn run<B: Backend>(op: &Op, inputs: Tensors<B>, memo: Option<&Memo>) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    timed(op.name(), || match (op, memo, leading(&inputs).dtype()) {
        (Op::Conv(conv), Some(memo), DType::F64) => packed::run::<B, f64>(conv, inputs, memo),
        (Op::Conv(conv), Some(memo), _) => packed::run::<B, f32>(conv, inputs, memo),
        (_, _, DType::F64) => run_once::<B, f64>(op, inputs),
        _ => run_once::<B, f32>(op, inputs),
    })
}

/// Runs `kernel`, and logs its time under this `name`.
pub(crate) fn timed<R>(name: &str, kernel: impl FnOnce() -> R) -> R {
    let start = log::log_enabled!(target: TIMES, log::Level::Trace).then(Instant::now);
    let result = kernel();
    if let Some(start) = start {
        log::trace!(target: TIMES, "{name} took {} ns", start.elapsed().as_nanos());
    }
    result
}
