//! A norm over the channels. A unit walks through those of one position, so neighbouring units read
//! neighbouring values.

use convkit_geometry::norm::{
    MeanAndVariance, Moments, Norm, NormGeometry, NormGrad, NormGradInputs, NormGrads, NormInputs,
};
use convkit_geometry::operator::{Input, Operator, Output};
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::affine::norm_factor;
use crate::argument::{Real, kernel_argument};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, cubes_for, sum_along, unit_number, units};
use crate::levels::{Levels, Sums};
use crate::non_finite::{NonFinite, finite_or_nan};

/// One pass of a norm.
pub(crate) trait ByPosition: Operator {
    fn geometry(&self) -> &NormGeometry;

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: Self::Inputs<Buffer, Buffer>,
        outputs: Self::Outputs<Buffer, Buffer>,
    );
}

impl ByPosition for Moments {
    fn geometry(&self) -> &NormGeometry {
        &self.geometry
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        MeanAndVariance { mean, variance }: MeanAndVariance<Buffer>,
    ) {
        position_moments::launch(
            &gpu.client,
            cubes_for(mean.len()),
            units(),
            input.arg(),
            mean.arg(),
            variance.arg(),
            Layout::of(&self.geometry).arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

impl ByPosition for Norm {
    fn geometry(&self) -> &NormGeometry {
        &self.geometry
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        normalise_positions::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            operands_arg(&self.geometry, &inputs),
            inputs.residual.as_ref().map(Buffer::arg).into(),
            output.arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

impl ByPosition for NormGrad {
    fn geometry(&self) -> &NormGeometry {
        &self.geometry
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormGradInputs<Buffer>,
        grads: NormGrads<Buffer>,
    ) {
        let (inputs, grad) = inputs.split();
        if let Some(input_grad) = grads.input {
            position_input_grad::launch(
                &gpu.client,
                cubes_for(inputs.mean.len()),
                units(),
                operands_arg(&self.geometry, &inputs),
                grad.arg(),
                input_grad.arg(),
                [gpu.element, gpu.accumulator],
            );
        }
        if let Some((gamma_grad, beta_grad)) = grads.gamma.zip(grads.beta) {
            position_parameter_grads::launch(
                &gpu.client,
                cubes(gamma_grad.len()),
                units(),
                operands_arg(&self.geometry, &inputs),
                grad.arg(),
                gamma_grad.arg(),
                beta_grad.arg(),
                [gpu.element, gpu.accumulator],
            );
        }
    }
}

kernel_argument! {
    Layout as LayoutLaunch {
        channels: u32,
        positions: u32,
        epsilon: Real,
        non_finite: NonFinite,
    }
}

impl Layout {
    fn of(geometry: &NormGeometry) -> Self {
        let [_, channels, positions] = geometry.layout();
        Self {
            channels: channels as u32,
            positions: positions as u32,
            epsilon: Real::new(geometry.epsilon()),
            non_finite: NonFinite::VALUES,
        }
    }
}

/// What the forward and the backward pass both read.
#[derive(CubeType, CubeLaunch)]
struct Operands<E: Float, A: Float> {
    input: Array<E>,
    gamma: Array<E>,
    beta: Array<E>,
    means: Array<A>,
    variances: Array<A>,
    layout: Layout,
    activation: CubeActivation,
}

fn operands_arg<E: Float, A: Float, R: Runtime>(
    geometry: &NormGeometry,
    inputs: &NormInputs<Buffer>,
) -> OperandsLaunch<E, A, R> {
    OperandsLaunch::new(
        inputs.input.arg(),
        inputs.gamma.arg(),
        inputs.beta.arg(),
        inputs.mean.arg(),
        inputs.variance.arg(),
        Layout::of(geometry).arg(),
        activation_arg(geometry.activation()),
    )
}

/// Where one `channel` of a `set` is in the tensor.
#[cube]
fn element_at(layout: Layout, set: u32, channel: u32) -> usize {
    let positions = layout.positions;
    ((set / positions * layout.channels + channel) * positions + set % positions) as usize
}

#[cube]
fn factor_of<E: Float, A: Float>(operands: &Operands<E, A>, set: u32) -> A {
    let layout = operands.layout;
    norm_factor::<A>(operands.variances[set as usize], layout.epsilon, layout.non_finite)
}

/// One value when it is standardised, and after gamma and beta.
#[cube]
fn normalised<E: Float, A: Float>(operands: &Operands<E, A>, set: u32, channel: u32) -> (A, A) {
    let value = A::cast_from(operands.input[element_at(operands.layout, set, channel)]);
    let standard = (value - operands.means[set as usize]) * factor_of::<E, A>(operands, set);
    let gamma = A::cast_from(operands.gamma[channel as usize]);
    (standard, fma(standard, gamma, A::cast_from(operands.beta[channel as usize])))
}

/// One standardised value, and the gradient of the activation's argument there.
#[cube]
fn with_grad<E: Float, A: Float>(
    operands: &Operands<E, A>,
    grad: &Array<E>,
    set: u32,
    channel: u32,
) -> (A, A) {
    let (standard, argument) = normalised::<E, A>(operands, set, channel);
    let own = A::cast_from(grad[element_at(operands.layout, set, channel)]);
    (standard, chain::<A>(argument, own, &operands.activation))
}

#[cube(launch)]
fn position_moments<E: Float, A: Float>(
    input: &Array<E>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    layout: Layout,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let set = unit_number();
    if set as usize >= means.len() {
        terminate!();
    }
    let count = A::cast_from(layout.channels);
    let mut values = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    for channel in 0..layout.channels {
        values.add_term(0usize, A::cast_from(input[element_at(layout, set, channel)]));
        values.end_step();
    }
    let centre = values.total(0usize) / count;
    let mut deviations = Sums::<A>::new(2usize, comptime![Levels::ANY_LENGTH]);
    for channel in 0..layout.channels {
        let deviation = A::cast_from(input[element_at(layout, set, channel)]) - centre;
        deviations.add_term(0usize, deviation);
        deviations.add_product(1usize, deviation, deviation);
        deviations.end_step();
    }
    let shift = deviations.total(0usize) / count;
    // Only rounding makes the difference negative. A maximum with 0 would hide a NaN.
    let variance = (deviations.total(1usize) / count - shift * shift).abs();
    means[set as usize] = finite_or_nan::<A>(centre + shift, layout.non_finite);
    variances[set as usize] = finite_or_nan::<A>(variance, layout.non_finite);
}

/// A unit takes one element.
#[cube(launch)]
fn normalise_positions<E: Float, A: Float>(
    operands: &Operands<E, A>,
    residual: &ComptimeOption<Array<E>>,
    output: &mut Array<E>,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let at = unit_number();
    if at as usize >= output.len() {
        terminate!();
    }
    let layout = operands.layout;
    let plane = at / layout.positions;
    let set = plane / layout.channels * layout.positions + at % layout.positions;
    let (_, value) = normalised::<E, A>(operands, set, plane % layout.channels);
    let mut argument = value;
    #[comptime]
    if let ComptimeOption::Some(residual) = residual {
        argument += A::cast_from(residual[at as usize]);
    }
    output[at as usize] = E::cast_from(activate::<A>(argument, &operands.activation));
}

#[cube(launch)]
fn position_input_grad<E: Float, A: Float>(
    operands: &Operands<E, A>,
    grad: &Array<E>,
    input_grad: &mut Array<E>,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let set = unit_number();
    if set as usize >= operands.means.len() {
        terminate!();
    }
    let layout = operands.layout;
    let mut sums = Sums::<A>::new(2usize, comptime![Levels::ANY_LENGTH]);
    for channel in 0..layout.channels {
        let (standard, own) = with_grad::<E, A>(operands, grad, set, channel);
        let direct = own * A::cast_from(operands.gamma[channel as usize]);
        sums.add_product(0usize, direct, standard);
        sums.add_term(1usize, direct);
        sums.end_step();
    }
    let slope = sums.total(0usize) / A::cast_from(layout.channels);
    let base = sums.total(1usize) / A::cast_from(layout.channels);
    let factor = factor_of::<E, A>(operands, set);
    for channel in 0..layout.channels {
        let (standard, own) = with_grad::<E, A>(operands, grad, set, channel);
        let direct = own * A::cast_from(operands.gamma[channel as usize]);
        let result = (direct - fma(standard, slope, base)) * factor;
        input_grad[element_at(layout, set, channel)] = E::cast_from(result);
    }
}

/// A cube takes one channel.
#[cube(launch)]
fn position_parameter_grads<E: Float, A: Float>(
    operands: &Operands<E, A>,
    grad: &Array<E>,
    gamma_grad: &mut Array<E>,
    beta_grad: &mut Array<E>,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let channel = CUBE_POS as u32;
    if channel >= operands.layout.channels {
        terminate!();
    }
    let mut sums = Sums::<A>::new(2usize, comptime![Levels::ANY_LENGTH]);
    for set in range_stepped(UNIT_POS, operands.means.len() as u32, CUBE_DIM) {
        let (standard, own) = with_grad::<E, A>(operands, grad, set, channel);
        sums.add_product(0usize, own, standard);
        sums.add_term(1usize, own);
        sums.end_step();
    }
    let mut own_totals = Vector::<A, Const<2>>::new(sums.total(0usize));
    own_totals[1] = sums.total(1usize);
    let mut shared = SharedMemory::<Vector<A, Const<2>>>::new(UNITS);
    let totals = sum_along::<A, Const<2>>(&mut shared, own_totals, 1u32);
    if UNIT_POS == 0 {
        gamma_grad[channel as usize] = E::cast_from(totals[0]);
        beta_grad[channel as usize] = E::cast_from(totals[1]);
    }
}
