//! The gated linear unit, and its gradient. A unit takes a few values and their gates.

use convkit_geometry::glu::{Glu, GluGrad};
use convkit_geometry::operator::{Input, InputAndGrad, Output};
use cubecl::prelude::*;

use crate::activation::sigmoid;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::units;
use crate::kernel::Kernel;
use crate::streaming::{UNIT_VALUES, cubes_for_values, own_values, store_own, value_number};
use crate::wide_divisor::{WideDivisor, quotient};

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
            cubes_for_values(output.len()),
            units(),
            input.arg(),
            output.arg(),
            WideDivisor::new(self.len).arg(),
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
            cubes_for_values(grad.len()),
            units(),
            input.arg(),
            grad.arg(),
            output.arg(),
            WideDivisor::new(self.len).arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// Where the value of an `output` is in the input. Its gate is `len` later.
#[cube]
fn value_at(output: u32, len: WideDivisor) -> u32 {
    output + quotient(output, len) * len.value
}

/// The values of this unit's outputs, or with a `shift` of `len` their gates.
#[cube]
fn own_half<E: Float>(input: &Array<E>, len: WideDivisor, shift: u32) -> Array<E> {
    let last = input.len() as u32 / 2 - 1;
    let mut own = Array::<E>::new(UNIT_VALUES);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        own[turn] = input[(value_at(value_number(turn).min(last), len) + shift) as usize];
    }
    own
}

#[cube(launch)]
fn gate_values<E: Float, A: Float>(
    input: &Array<E>,
    output: &mut Array<E>,
    len: WideDivisor,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let values = own_half::<E>(input, len, 0u32);
    let gates = own_half::<E>(input, len, len.value);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        let gate = sigmoid::<A>(A::cast_from(gates[turn]));
        store_own::<E>(output, turn, E::cast_from(A::cast_from(values[turn]) * gate));
    }
}

#[cube(launch)]
fn gate_grads<E: Float, A: Float>(
    input: &Array<E>,
    grad: &Array<E>,
    input_grad: &mut Array<E>,
    len: WideDivisor,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let values = own_half::<E>(input, len, 0u32);
    let gates = own_half::<E>(input, len, len.value);
    let grads = own_values::<E>(grad);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        let gate = sigmoid::<A>(A::cast_from(gates[turn]));
        let value_grad = A::cast_from(grads[turn]) * gate;
        let gate_grad = value_grad * A::cast_from(values[turn]) * (A::from_int(1) - gate);
        if (value_number(turn) as usize) < grad.len() {
            let at = value_at(value_number(turn), len);
            input_grad[at as usize] = E::cast_from(value_grad);
            input_grad[(at + len.value) as usize] = E::cast_from(gate_grad);
        }
    }
}
