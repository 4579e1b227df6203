//! An activation by itself, and the gradient of its argument.

use convkit_geometry::Activation;
use convkit_geometry::activation::{Activate, ActivationGrad, ActivationGradInputs};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::units;
use crate::kernel::Kernel;
use crate::streaming::{UNIT_VALUES, cubes_for_values, own_values, store_own};

#[derive(Clone, Debug)]
pub(crate) struct ActivatePlan {
    activation: Activation,
}

impl Kernel for ActivatePlan {
    type Operator = Activate;

    fn plan(operator: &Activate, _: &Context) -> Self {
        Self { activation: operator.activation }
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
            cubes_for_values(output.len()),
            units(),
            input.arg(),
            output.arg(),
            activation_arg(self.activation),
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn activate_each<E: Float, A: Float>(
    input: &Array<E>,
    output: &mut Array<E>,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let values = own_values::<E>(input);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        let value = activate::<A>(A::cast_from(values[turn]), activation);
        store_own::<E>(output, turn, E::cast_from(value));
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ActivationGradPlan {
    activation: Activation,
}

impl Kernel for ActivationGradPlan {
    type Operator = ActivationGrad;

    fn plan(operator: &ActivationGrad, _: &Context) -> Self {
        Self { activation: operator.activation }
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
            cubes_for_values(output.len()),
            units(),
            argument.arg(),
            grad.arg(),
            output.arg(),
            activation_arg(self.activation),
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn activation_grad<E: Float, A: Float>(
    argument: &Array<E>,
    grad: &Array<E>,
    output: &mut Array<E>,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let arguments = own_values::<E>(argument);
    let grads = own_values::<E>(grad);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        let value =
            chain::<A>(A::cast_from(arguments[turn]), A::cast_from(grads[turn]), activation);
        store_own::<E>(output, turn, E::cast_from(value));
    }
}
