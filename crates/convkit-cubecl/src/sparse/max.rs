//! Maxima over each row's sources. Neighbouring units take neighbouring channels.

use convkit_geometry::operator::{Input, InputAndGrad, Output};
use convkit_geometry::sparse::{PoolGeometry, SparseMax, SparseMaxGrad};
use cubecl::prelude::*;

use super::lists::{self, map_allocation};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::non_finite::is_nan;
use crate::types::U32;

#[derive(Clone, Debug)]
pub(crate) struct MaxPlan {
    geometry: PoolGeometry,
}

impl Kernel for MaxPlan {
    type Operator = SparseMax;

    fn plan(operator: &SparseMax, _: &Context) -> Self {
        Self { geometry: operator.geometry.clone() }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        vec![map_allocation(&self.geometry.map)]
    }

    fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
        lists::by_row(gpu, self.geometry.map.links());
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let pairs = lists::by_row(gpu, self.geometry.map.links());
        max::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            input.arg(),
            pairs.starts.arg(),
            pairs.sources.arg(),
            output.arg(),
            self.geometry.channels as u32,
            gpu.element,
        );
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MaxGradPlan {
    geometry: PoolGeometry,
}

impl Kernel for MaxGradPlan {
    type Operator = SparseMaxGrad;

    fn plan(operator: &SparseMaxGrad, _: &Context) -> Self {
        Self { geometry: operator.geometry.clone() }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        let PoolGeometry { map, channels } = &self.geometry;
        let winners = Allocation::scratch(map.output_rows() * channels, U32);
        vec![map_allocation(map), winners]
    }

    fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
        lists::by_row(gpu, self.geometry.map.links());
        lists::by_row(gpu, self.geometry.map.reversed().links());
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        InputAndGrad { input, grad }: InputAndGrad<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let map = &self.geometry.map;
        let channels = self.geometry.channels as u32;

        let pairs = lists::by_row(gpu, map.links());
        let winners = gpu.empty(grad.len(), U32);
        find_winners::launch(
            &gpu.client,
            cubes_for(winners.len()),
            units(),
            input.arg(),
            pairs.starts.arg(),
            pairs.sources.arg(),
            winners.arg(),
            channels,
            gpu.element,
        );

        let reversed = lists::by_row(gpu, map.reversed().links());
        max_grad::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            grad.arg(),
            winners.arg(),
            reversed.starts.arg(),
            reversed.sources.arg(),
            output.arg(),
            channels,
            [gpu.element, gpu.accumulator],
        );
    }
}

/// The source row that is largest in this unit's row and channel; the row must have one.
#[cube]
fn winner<E: Float>(
    features: &Array<E>,
    sources: &Array<u32>,
    first: u32,
    end: u32,
    channels: u32,
) -> u32 {
    let channel = unit_number() % channels;
    let mut winner = sources[first as usize];
    let mut best = features[(winner * channels + channel) as usize];
    for pair in first + 1..end {
        let source = sources[pair as usize];
        let value = features[(source * channels + channel) as usize];
        let best_is_nan = is_nan::<E>(best);
        if value > best || best_is_nan {
            best = value;
            winner = source;
        }
    }
    winner
}

#[cube(launch)]
fn max<E: Float>(
    features: &Array<E>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    result: &mut Array<E>,
    channels: u32,
    #[define(E)] _type: StorageType,
) {
    let at = unit_number() as usize;
    let row = (unit_number() / channels) as usize;
    if at < result.len() {
        let mut largest = E::from_int(0);
        if starts[row] < starts[row + 1] {
            let source = winner(features, sources, starts[row], starts[row + 1], channels);
            largest = features[(source * channels + unit_number() % channels) as usize];
        }
        result[at] = largest;
    }
}

/// Leaves out rows with no source, which no input will ask about.
#[cube(launch)]
fn find_winners<E: Float>(
    features: &Array<E>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    winners: &mut Array<u32>,
    channels: u32,
    #[define(E)] _type: StorageType,
) {
    let at = unit_number() as usize;
    let row = (unit_number() / channels) as usize;
    if at < winners.len() && starts[row] < starts[row + 1] {
        winners[at] = winner(features, sources, starts[row], starts[row + 1], channels);
    }
}

#[cube(launch)]
fn max_grad<E: Float, A: Float>(
    grad: &Array<E>,
    winners: &Array<u32>,
    starts: &Array<u32>,
    outputs: &Array<u32>,
    result: &mut Array<E>,
    channels: u32,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let row = unit_number() / channels;
    let channel = unit_number() % channels;
    if unit_number() as usize >= result.len() {
        terminate!();
    }
    let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    // A caller's map may join two rows by several taps.
    let mut previous = u32::MAX.runtime();
    for pair in starts[row as usize]..starts[row as usize + 1] {
        let output = outputs[pair as usize];
        let at = (output * channels + channel) as usize;
        if winners[at] == row && output != previous {
            sum.add_term(0usize, A::cast_from(grad[at]));
            sum.end_step();
        }
        previous = output;
    }
    result[unit_number() as usize] = E::cast_from(sum.total(0usize));
}
