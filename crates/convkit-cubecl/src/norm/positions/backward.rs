//! The second launch of the backward pass: the input's gradient, beside those of gamma and beta.

use cubecl::prelude::*;

use super::Positions;
use super::sets::{SetLayout, moments_around, own_set, place_of};
use crate::activation::{CubeActivation, activation_arg};
use crate::affine::Affine;
use crate::gpu::Gpu;
use crate::grid::units;
use crate::levels::{Levels, Sums};
use crate::norm::formulas::{Scaling, factor_of, input_gradient, with_grad};
use crate::norm::gradient_sums::{
    Ledger, ParameterGrads, SecondLaunch, finish_parameters, recorded_affine,
};
use crate::teams::{team_sums, term_at};

impl Positions {
    pub(in crate::norm) fn backward<R: Runtime>(&self, gpu: &Gpu<R>, launch: SecondLaunch) {
        let SecondLaunch { sums, ledger, inputs, grads, input_grad } = launch;
        set_gradients::launch(
            &gpu.client,
            self.cubes_after(sums.parameter_cubes(grads)),
            units(),
            self.width,
            inputs.input.arg(),
            inputs.grad.arg(),
            inputs.mean.arg(),
            ledger.arg(),
            input_grad.arg(),
            sums.parameters_arg(grads),
            sums.ledger.arg(),
            self.layout.arg(),
            Scaling::of(&self.geometry).arg(),
            activation_arg(self.geometry.activation()),
            self.levels,
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn set_gradients<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    grad: &Array<Vector<E, N>>,
    means: &Array<A>,
    recorded: &Array<A>,
    input_grad: &mut Array<Vector<E, N>>,
    parameters: &mut ParameterGrads<E>,
    ledger: Ledger,
    layout: SetLayout,
    scaling: Scaling,
    activation: &CubeActivation,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    if (CUBE_POS as u32) < parameters.cubes {
        finish_parameters::<E, A>(recorded, ledger, parameters);
        terminate!();
    }
    let set = own_set(layout, CUBE_POS as u32 - parameters.cubes);
    let teams = layout.teams;
    let mean = means[set.number];
    // No binding is left for the variances, so the team finds its own again.
    let (_, variance) = moments_around::<E, A, N>(input, set, mean, teams, scaling, levels);
    let factor = factor_of::<A>(variance, scaling);

    let mut sums = Sums::<A>::new(2usize, levels);
    for turn in 0..set.turns {
        let vector = term_at(teams, turn);
        let values = Vector::<A, N>::cast_from(input[place_of(set, vector)]);
        let grads = Vector::<A, N>::cast_from(grad[place_of(set, vector)]);
        let channel = (set.first_parameter + vector) * N::value() as u32;
        #[unroll]
        for lane in 0..N::value() {
            let affine = affine_with::<A>(recorded, ledger, channel + lane as u32, mean, factor);
            let (standard, own) = with_grad::<A>(values[lane], grads[lane], &affine, activation);
            sums.add_product(0usize, own * affine.gamma, standard);
            sums.add_product(1usize, own, affine.gamma);
        }
        sums.end_step();
    }
    let (slopes, bases) = team_sums::<A>(sums.total(0usize), sums.total(1usize), teams);
    let slope = slopes / A::cast_from(scaling.set_len);
    let base = bases / A::cast_from(scaling.set_len);

    for turn in 0..set.turns {
        let vector = term_at(teams, turn);
        let values = Vector::<A, N>::cast_from(input[place_of(set, vector)]);
        let mut grads = Vector::<A, N>::cast_from(grad[place_of(set, vector)]);
        let channel = (set.first_parameter + vector) * N::value() as u32;
        #[unroll]
        for lane in 0..N::value() {
            let affine = affine_with::<A>(recorded, ledger, channel + lane as u32, mean, factor);
            grads[lane] =
                input_gradient::<A>(values[lane], grads[lane], &affine, slope, base, activation);
        }
        input_grad[place_of(set, vector)] = Vector::cast_from(grads);
    }
}

/// The parameters of a `channel`, with a set's `mean` and `factor`.
#[cube]
fn affine_with<A: Float>(
    recorded: &Array<A>,
    ledger: Ledger,
    channel: u32,
    mean: A,
    factor: A,
) -> Affine<A> {
    let of_channel = recorded_affine::<A>(recorded, ledger, channel);
    Affine::<A> { mean, factor, gamma: of_channel.gamma, beta: of_channel.beta }
}
