//! An activation by itself, and the gradient of its argument.

use convkit_geometry::Activation;
use convkit_geometry::activation::{Activate, ActivationGrad, ActivationGradInputs};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::kernel::Kernel;

#[derive(Clone, Debug)]
pub(crate) struct ActivatePlan {
    activation: Activation,
    /// Values in a vector.
    width: usize,
}

impl Kernel for ActivatePlan {
    type Operator = Activate;

    fn plan(operator: &Activate, _: &Context) -> Self {
        Self { activation: operator.activation, width: vector_width(operator.spec.len()) }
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
        activate_each::launch(
            &gpu.client,
            cubes_for(output.len() / self.width),
            units(),
            self.width,
            input.arg(),
            output.arg(),
            activation_arg(self.activation),
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn activate_each<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    output: &mut Array<Vector<E, N>>,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    if at < output.len() {
        let mut values = Vector::<A, N>::cast_from(input[at]);
        #[unroll]
        for lane in 0..N::value() {
            values[lane] = activate::<A>(values[lane], activation);
        }
        output[at] = Vector::cast_from(values);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ActivationGradPlan {
    activation: Activation,
    /// Values in a vector.
    width: usize,
}

impl Kernel for ActivationGradPlan {
    type Operator = ActivationGrad;

    fn plan(operator: &ActivationGrad, _: &Context) -> Self {
        Self { activation: operator.activation, width: vector_width(operator.spec.len()) }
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
        ActivationGradInputs { argument, grad }: ActivationGradInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        activation_grad::launch(
            &gpu.client,
            cubes_for(output.len() / self.width),
            units(),
            self.width,
            argument.arg(),
            grad.arg(),
            output.arg(),
            activation_arg(self.activation),
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn activation_grad<E: Float, A: Float, N: Size>(
    argument: &Array<Vector<E, N>>,
    grad: &Array<Vector<E, N>>,
    output: &mut Array<Vector<E, N>>,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    if at < output.len() {
        let arguments = Vector::<A, N>::cast_from(argument[at]);
        let mut grads = Vector::<A, N>::cast_from(grad[at]);
        #[unroll]
        for lane in 0..N::value() {
            grads[lane] = chain::<A>(arguments[lane], grads[lane], activation);
        }
        output[at] = Vector::cast_from(grads);
    }
}
