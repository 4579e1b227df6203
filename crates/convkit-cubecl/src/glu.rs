//! The gated linear unit, and its gradient. A unit takes one value and its gate.

use convkit_geometry::glu::{Glu, GluGrad};
use convkit_geometry::operator::{Input, InputAndGrad, Output};
use cubecl::prelude::*;

use crate::activation::sigmoid;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;

#[derive(Clone, Debug)]
pub(crate) struct GluPlan {
    /// Of each half of a row.
    len: usize,
}

impl Kernel for GluPlan {
    type Operator = Glu;

    fn plan(operator: &Glu, _: &Context) -> Self {
        Self { len: operator.layout()[1] }
    }

    fn name(&self) -> &'static str {
        "Elementwise"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        gate_values::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            input.arg(),
            output.arg(),
            self.len as u32,
            [gpu.element, gpu.accumulator],
        );
    }
}

#[derive(Clone, Debug)]
pub(crate) struct GluGradPlan {
    /// Of each half of a row.
    len: usize,
}

impl Kernel for GluGradPlan {
    type Operator = GluGrad;

    fn plan(operator: &GluGrad, _: &Context) -> Self {
        Self { len: operator.glu.layout()[1] }
    }

    fn name(&self) -> &'static str {
        "Elementwise"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        InputAndGrad { input, grad }: InputAndGrad<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        gate_grads::launch(
            &gpu.client,
            cubes_for(grad.len()),
            units(),
            input.arg(),
            grad.arg(),
            output.arg(),
            self.len as u32,
            [gpu.element, gpu.accumulator],
        );
    }
}

/// Where the value of an `output` is in the input. Its gate is `len` later.
#[cube]
fn value_at(output: u32, len: u32) -> usize {
    (output + output / len * len) as usize
}

#[cube(launch)]
fn gate_values<E: Float, A: Float>(
    input: &Array<E>,
    output: &mut Array<E>,
    len: u32,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let unit = unit_number();
    if (unit as usize) < output.len() {
        let at = value_at(unit, len);
        let gate = sigmoid::<A>(A::cast_from(input[at + len as usize]));
        output[unit as usize] = E::cast_from(A::cast_from(input[at]) * gate);
    }
}

#[cube(launch)]
fn gate_grads<E: Float, A: Float>(
    input: &Array<E>,
    grad: &Array<E>,
    input_grad: &mut Array<E>,
    len: u32,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let unit = unit_number();
    if (unit as usize) < grad.len() {
        let at = value_at(unit, len);
        let gate = sigmoid::<A>(A::cast_from(input[at + len as usize]));
        let value_grad = A::cast_from(grad[unit as usize]) * gate;
        let gate_grad = value_grad * A::cast_from(input[at]) * (A::from_int(1) - gate);
        input_grad[at] = E::cast_from(value_grad);
        input_grad[at + len as usize] = E::cast_from(gate_grad);
    }
}
