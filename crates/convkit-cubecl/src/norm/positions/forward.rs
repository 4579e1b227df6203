//! The moments, the forward pass by given moments, and both in one launch.

use convkit_geometry::norm::{MeanAndVariance, NormInputs, OutputAndMoments, OwnMomentsInputs};
use cubecl::prelude::*;

use super::Positions;
use super::sets::{OwnSet, SetLayout, own_set, place_of, set_moments};
use crate::activation::{CubeActivation, activation_arg};
use crate::affine::Affine;
use crate::gpu::{Buffer, Gpu};
use crate::grid::units;
use crate::levels::Levels;
use crate::norm::formulas::{Scaling, factor_of, finished, normalised};
use crate::teams::{Teams, member};

impl Positions {
    pub(in crate::norm) fn moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        MeanAndVariance { mean, variance }: &MeanAndVariance<Buffer>,
    ) {
        measure_sets::launch(
            &gpu.client,
            self.cubes_after(0),
            units(),
            self.width,
            input.arg(),
            mean.arg(),
            variance.arg(),
            self.layout.arg(),
            Scaling::of(&self.geometry).arg(),
            self.levels,
            [gpu.element, gpu.accumulator],
        );
    }

    pub(in crate::norm) fn by_given_moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        NormInputs { input, gamma, beta, mean, variance, residual }: &NormInputs<Buffer>,
        output: &Buffer,
    ) {
        normalise_sets::launch(
            &gpu.client,
            self.cubes_after(0),
            units(),
            self.width,
            self.operands_arg([input, gamma, beta], residual.as_ref()),
            mean.arg(),
            variance.arg(),
            output.arg(),
            self.layout.arg(),
            Scaling::of(&self.geometry).arg(),
            [gpu.element, gpu.accumulator],
        );
    }

    pub(in crate::norm) fn by_own_moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        OwnMomentsInputs { input, gamma, beta, residual }: &OwnMomentsInputs<Buffer>,
        OutputAndMoments { output, mean, variance }: &OutputAndMoments<Buffer>,
    ) {
        measure_and_normalise_sets::launch(
            &gpu.client,
            self.cubes_after(0),
            units(),
            self.width,
            self.operands_arg([input, gamma, beta], residual.as_ref()),
            output.arg(),
            mean.arg(),
            variance.arg(),
            self.layout.arg(),
            Scaling::of(&self.geometry).arg(),
            self.levels,
            [gpu.element, gpu.accumulator],
        );
    }

    fn operands_arg<E: Float, N: Size, R: Runtime>(
        &self,
        [input, gamma, beta]: [&Buffer; 3],
        residual: Option<&Buffer>,
    ) -> OperandsLaunch<E, N, R> {
        OperandsLaunch::new(
            input.arg(),
            gamma.arg(),
            beta.arg(),
            residual.map(Buffer::arg).into(),
            activation_arg(self.geometry.activation()),
        )
    }
}

/// What a forward pass reads besides the moments.
#[derive(CubeType, CubeLaunch)]
struct Operands<E: Float, N: Size> {
    input: Array<Vector<E, N>>,
    gamma: Array<Vector<E, N>>,
    beta: Array<Vector<E, N>>,
    residual: ComptimeOption<Array<Vector<E, N>>>,
    activation: CubeActivation,
}

#[cube(launch)]
fn measure_sets<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    layout: SetLayout,
    scaling: Scaling,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let set = own_set(layout, CUBE_POS as u32);
    let (mean, variance) = set_moments::<E, A, N>(input, set, layout.teams, scaling, levels);
    if set.leads {
        means[set.number] = mean;
        variances[set.number] = variance;
    }
}

#[cube(launch)]
fn normalise_sets<E: Float, A: Float, N: Size>(
    operands: &Operands<E, N>,
    means: &Array<A>,
    variances: &Array<A>,
    output: &mut Array<Vector<E, N>>,
    layout: SetLayout,
    scaling: Scaling,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let set = own_set(layout, CUBE_POS as u32);
    let factor = factor_of::<A>(variances[set.number], scaling);
    normalise_set::<E, A, N>(operands, output, set, layout.teams, means[set.number], factor);
}

#[cube(launch)]
fn measure_and_normalise_sets<E: Float, A: Float, N: Size>(
    operands: &Operands<E, N>,
    output: &mut Array<Vector<E, N>>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    layout: SetLayout,
    scaling: Scaling,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let set = own_set(layout, CUBE_POS as u32);
    let teams = layout.teams;
    let (mean, variance) = set_moments::<E, A, N>(&operands.input, set, teams, scaling, levels);
    if set.leads {
        means[set.number] = mean;
        variances[set.number] = variance;
    }
    normalise_set::<E, A, N>(operands, output, set, teams, mean, factor_of::<A>(variance, scaling));
}

#[cube]
fn normalise_set<E: Float, A: Float, N: Size>(
    operands: &Operands<E, N>,
    output: &mut Array<Vector<E, N>>,
    set: OwnSet,
    teams: Teams,
    mean: A,
    factor: A,
) {
    // A counted loop would be unrolled, and its four loads of each turn would spill registers.
    for vector in range_stepped(member(teams), set.turns * teams.size, teams.size) {
        let at = place_of(set, vector);
        let parameter = (set.first_parameter + vector) as usize;
        let gamma = Vector::<A, N>::cast_from(operands.gamma[parameter]);
        let beta = Vector::<A, N>::cast_from(operands.beta[parameter]);
        let mut values = Vector::<A, N>::cast_from(operands.input[at]);
        #[unroll]
        for lane in 0..N::value() {
            let affine = Affine::<A> { mean, factor, gamma: gamma[lane], beta: beta[lane] };
            let (_, value) = normalised::<A>(values[lane], &affine);
            values[lane] = value;
        }
        output[at] = finished::<E, A, N>(values, &operands.residual, at, &operands.activation);
    }
}
