//! Weights that a convolution layer packs once for the CPU, and uses until they change.
//!
//! The layer keeps a clone of the weight beside the packed copy. While that clone lives, its memory
//! can be neither written nor reused, so a weight at the same address has the same values.

use std::sync::{Arc, OnceLock};

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{Element, TensorMetadata};
use bytemuck::Pod;
use convkit_cpu::{Context, Effect, Packed};
use convkit_geometry::Op;
use convkit_geometry::conv::Conv;
use convkit_geometry::operator::Operand;

use super::host::{HostTensor, cast, context_for, run_by, run_once};
use super::memo::Memo;
use crate::operands::Tensors;

/// A layer's latest call.
struct Latest<B: Backend, T> {
    conv: Conv,
    threads: usize,
    weight: FloatTensor<B>,
    /// It is made when the call repeats, so that inputs of changing sizes never pay for it.
    prepared: OnceLock<Prepared<B, T>>,
}

struct Prepared<B: Backend, T> {
    /// In the type that the kernels compute in.
    weight: FloatTensor<B>,
    packed: OnceLock<Packed<T>>,
}

/// The outputs of `conv`, computed in `T`.
pub(super) fn run<B: Backend, T: convkit_cpu::Element + Element + Pod>(
    conv: &Conv,
    mut inputs: Tensors<B>,
    memo: &Memo,
) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let op = Op::from(*conv);
    let context = Context { keeps_weights: true, ..context_for::<B>(&inputs) };
    let weight = inputs["weight"].as_ref().float().expect("a weight of floats");
    let is_kept = Effect::PackedWeights.is_on();
    let is_repeated = |latest: &Arc<Latest<B, T>>| {
        is_kept
            && (latest.conv, latest.threads) == (*conv, context.threads)
            && is_same(&latest.weight, weight)
    };
    let Some(latest) = memo.get().filter(is_repeated) else {
        let latest = Latest::<B, T> {
            conv: *conv,
            threads: context.threads,
            weight: weight.clone(),
            prepared: OnceLock::new(),
        };
        memo.set(if is_kept { Some(Arc::new(latest)) } else { None });
        return run_once::<B, T>(&op, inputs);
    };
    let widen =
        || Prepared { weight: cast::<B>(weight.clone(), T::dtype()), packed: OnceLock::new() };
    let prepared = latest.prepared.get_or_init(widen);
    inputs["weight"] = Operand::Float(prepared.weight.clone());
    run_by::<B, T>(&op, inputs, |values| {
        prepared
            .packed
            .get_or_init(|| T::plan(&op, &context).pack(values.clone()))
            .run_stored(values)
    })
}

/// Whether two tensors of one shape are the same memory.
fn is_same<Host: HostTensor + TensorMetadata>(kept: &Host, given: &Host) -> bool {
    kept.dtype() == given.dtype() && kept.address().is_some() && kept.address() == given.address()
}
