//! The plan that leaves a convolution to an implicit GEMM on matrix units, which the caller supplies.

use convkit_geometry::Op;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};
use convkit_geometry::operator::{Operands, Operator, Slots};
use cubecl::ir::StorageType;

use crate::allocation::Allocation;
use crate::context::Context;
use crate::matrix_units::Declined;

/// Computes a convolution of the caller's tensors `T`, whatever their strides, or says why not.
pub type ImplicitGemm<T> = fn(&Conv, ConvInputs<&T>) -> Result<T, String>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct HandOver {
    conv: Conv,
}

impl HandOver {
    pub(crate) const NAME: &str = "MatrixUnits";

    pub(crate) fn plan(op: &Op, context: &Context) -> Result<Self, Declined> {
        let &Op::Conv(conv) = op else { return Err(Declined::OtherOperator) };
        context.device.matrix_units.accept(&conv, context.device.element)?;
        match context.forced {
            None | Some(Self::NAME) => Ok(Self { conv }),
            Some(_) => Err(Declined::OtherKernelForced),
        }
    }

    /// The implicit GEMM copies both factors unless their channels are last in memory.
    pub(crate) fn allocations(&self, element: StorageType) -> [Allocation; 2] {
        let ConvInputs { input, weight, .. } = self.conv.inputs();
        [
            Allocation::scratch(input.len(), element),
            Allocation::packed_weight(weight.len(), element),
        ]
    }

    pub(crate) fn run<T>(
        &self,
        inputs: &Operands<T, T>,
        implicit_gemm: ImplicitGemm<T>,
    ) -> Result<Operands<T, T>, String> {
        let inputs = Slots::from_named(inputs.as_ref().map(|_, input| input.as_ref()));
        let output = implicit_gemm(&self.conv, inputs)?;
        Ok(ConvOutputs { output, argument: None }.into_named())
    }
}
