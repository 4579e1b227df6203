//! Takes a call through Burn's dispatch, to the backend that its tensors are on.

use burn::backend::*;
use convkit_geometry::Op;
use convkit_geometry::operator::Operand;

use super::extension::ConvkitBackend;
use super::memo::Memo;
use crate::operands::{Tensors, leading};

/// The outputs of `op`. The inputs must be on a backend that has kernels.
pub(super) fn run(op: &Op, inputs: Tensors, memo: Option<&Memo>) -> Tensors {
    Dispatch::routed_run(op, Routed(inputs), memo).0
}

#[backend_extension(Flex, Cube: cfg(feature = "cubecl"), Autodiff)]
trait RoutedRun: Backend {
    fn routed_run(
        op: &Op,
        #[extension_type] inputs: Routed<Self>,
        memo: Option<&Memo>,
    ) -> Routed<Self>;
}

impl<B: ConvkitBackend> RoutedRun for B {
    fn routed_run(op: &Op, Routed(inputs): Routed<B>, memo: Option<&Memo>) -> Routed<B> {
        Routed(match memo {
            Some(memo) => B::convkit_run_with_memo(op, inputs, memo),
            None => B::convkit_run(op, inputs),
        })
    }
}

/// Burn routes no list of tensors by itself.
struct Routed<B: Backend>(Tensors<B>);

impl<B: Backend> ExtensionType<B> for Routed<B> {
    type Target = Routed<Dispatch>;

    fn map_to_dispatch<F>(self, kind: F, autodiff: DispatchAutodiffContext) -> Self::Target
    where
        F: Fn(BackendTensor<B>) -> DispatchTensorKind,
    {
        let wrap = |tensor| DispatchTensor { kind: kind(tensor), autodiff };
        Routed(self.0.map(|_, operand| match operand {
            Operand::Float(floats) => Operand::Float(wrap(BackendTensor::Float(floats))),
            Operand::Index(indices) => Operand::Index(wrap(BackendTensor::Int(indices))),
        }))
    }

    fn map_from_dispatch<F>(operands: Self::Target, unwrap: F) -> Self
    where
        F: Fn(DispatchTensor) -> BackendTensor<B>,
    {
        Self(operands.0.map(|_, operand| match operand {
            Operand::Float(floats) => Operand::Float(unwrap(floats).float()),
            Operand::Index(indices) => Operand::Index(unwrap(indices).int()),
        }))
    }

    fn routing_tensor(operands: &Self::Target) -> Option<&DispatchTensor> {
        Some(leading(&operands.0))
    }

    fn routing_float_tensor(operands: &Self::Target) -> Option<&DispatchTensor> {
        Some(leading(&operands.0))
    }

    /// A call is recorded if any operand has autodiff. Burn's default asks only the first.
    fn autodiff_context(operands: &Self::Target) -> DispatchAutodiffContext {
        let contexts = operands.0.values().map(|operand| operand.as_ref().into_inner().autodiff);
        contexts.fold(DispatchAutodiffContext::Disabled, DispatchAutodiffContext::merge)
    }
}
