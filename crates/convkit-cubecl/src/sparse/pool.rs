//! Sums, averages and maxima over each row's sources. Neighbouring units take neighbouring channels.

use convkit_geometry::sparse::{Map, Pool, Scale};
use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu, index_type};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::levels::{Levels, Sums};
use crate::non_finite::is_nan;

impl<R: Runtime> Gpu<R> {
    pub(crate) fn sparse_pool(
        &self,
        map: &Map,
        channels: usize,
        pool: Pool,
        operands: &[Buffer],
        result: &Buffer,
    ) {
        log::trace!("{pool:?} of {map:?}: Gather on CubeCL");
        if map.pair_count() == 0 {
            return self.fill(result, None);
        }
        let features = &operands[0];
        let lists = self.lists(map.links());
        let types = [self.element, self.accumulator];
        let starts = lists.starts.arg();
        let sources = lists.sources.arg();

        match pool {
            Pool::Sum(scale) => {
                let width = vector_width(channels);
                let counted =
                    (scale == Scale::BySource).then(|| self.lists(map.reversed().links()));
                let counted = counted.as_ref().unwrap_or(&lists).starts.arg();
                let grid = cubes_for(result.len() / width);
                let row_len = (channels / width) as u32;
                sum::launch(
                    &self.client,
                    grid,
                    units(),
                    width,
                    features.arg(),
                    starts,
                    sources,
                    counted,
                    result.arg(),
                    row_len,
                    scale,
                    types,
                );
            }
            Pool::Max => max::launch(
                &self.client,
                cubes_for(result.len()),
                units(),
                features.arg(),
                starts,
                sources,
                result.arg(),
                channels as u32,
                self.element,
            ),
            Pool::MaxGrad => {
                let grad = &operands[1];
                let back = self.lists(map.reversed().links());
                let winners = self.empty(grad.len(), index_type());
                let channels = channels as u32;
                find_winners::launch(
                    &self.client,
                    cubes_for(grad.len()),
                    units(),
                    features.arg(),
                    starts,
                    sources,
                    winners.arg(),
                    channels,
                    self.element,
                );
                let starts = back.starts.arg();
                let outputs = back.sources.arg();
                max_grad::launch(
                    &self.client,
                    cubes_for(result.len()),
                    units(),
                    grad.arg(),
                    winners.arg(),
                    starts,
                    outputs,
                    result.arg(),
                    channels,
                    types,
                );
            }
        }
    }
}

#[cube(launch)]
fn sum<E: Float, A: Float, N: Size>(
    features: &Array<Vector<E, N>>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    source_starts: &Array<u32>,
    result: &mut Array<Vector<E, N>>,
    row_len: u32,
    #[comptime] scale: Scale,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let row = (unit_number() / row_len) as usize;
    let column = unit_number() % row_len;
    if row + 1 >= starts.len() {
        terminate!();
    }
    let first = starts[row];
    let end = starts[row + 1];
    let mut sum = Sums::<Vector<A, N>>::new(1usize, comptime![Levels::ANY_LENGTH]);
    for pair in first..end {
        let source = sources[pair as usize];
        let mut term = Vector::<A, N>::cast_from(features[(source * row_len + column) as usize]);
        if comptime![scale == Scale::BySource] {
            term /= Vector::new(A::cast_from(
                source_starts[source as usize + 1] - source_starts[source as usize],
            ));
        }
        sum.add_term(0usize, term);
        sum.end_step();
    }
    let mut total = sum.total(0usize);
    if comptime![scale == Scale::ByResult] {
        total /= Vector::new(A::cast_from((end - first).max(1)));
    }
    result[unit_number() as usize] = Vector::cast_from(total);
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
