//! The forward pass at stride 1, where reading, arithmetic and writing are one loop, so that the
//! processor overlaps them.

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::Activation;

use super::filter::TILE;
use super::layout::{ChannelLanes, Layout, Steps, TimeLanes};
use super::lines::Parameters;
use super::or_zero;
use super::plan::Plan;
use crate::Element;
use crate::activation::activate;
use crate::output::Output;
use crate::parts::{even_part, part, parts};
use crate::rows::{Region, gather, prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// Elements between a prefetch and its use.
const LOOKAHEAD: usize = 512;
/// Of the histories and weights of a band of channels.
const BAND_BYTES: usize = 256 << 10;

/// Not to a widely dilated kernel, whose windows are mostly steps that it skips.
pub(super) fn applies<S: Simd, L: Layout<S>>(plan: &Plan<S, L>) -> bool {
    let time = plan.geometry.time();
    time.stride == 1
        && time.dilation <= 8
        && plan.strips.strips.len() == 1
        && plan.geometry.channels() >= L::WIDTH
}

/// A row of the tensor serves as the line. Only the tiles that reach into the padding are staged.
pub(super) fn along_time<S: Simd>(
    simd: S,
    plan: &Plan<S, TimeLanes>,
    operands: &[&[S::Elem]],
    output: &Output<S::Elem>,
) {
    let input = operands[0];
    let weight = operands[1];
    let bias = operands.get(2).copied();
    let geometry = plan.geometry;
    let strip = &plan.strips.strips[0];
    let workers = plan.workers();
    let time = geometry.time();
    let channels = geometry.channels();
    let activation = geometry.activation();
    let tile = Plan::<S, TimeLanes>::TILE;
    let tiles = time.output.div_ceil(tile);
    let span = tile + strip.halo;
    let all_tiles = geometry.batch() * channels * tiles;
    let tasks = parts(0..all_tiles, all_tiles.div_ceil(workers.balanced_tasks()).max(1));
    let state = || (vec![simd.zero(); time.kernel], vec![S::Elem::ZERO; span]);

    workers.for_each_with(tasks, state, |(weights, staged), task| {
        for row in task.start / tiles..task.end.div_ceil(tiles) {
            let channel = row % channels;
            let [input_len, output_len] = geometry.item_lens(row / channels);
            let values = &input[row * time.input..][..input_len];
            let own = task.start.saturating_sub(row * tiles)..tiles.min(task.end - row * tiles);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (vector, tap) in weights.iter_mut().zip(&plan.filter.taps) {
                        *vector = simd.splat(weight[channel * time.kernel + tap]);
                    }
                    let parameters = (&weights[..], simd.splat(or_zero(bias, channel)));
                    for first in own.map(|index| index * tile) {
                        let steps = Steps::run(first as isize + strip.offset, span);
                        let at = row * time.output + first;
                        prefetch(input, row * time.input + first + LOOKAHEAD, tile);
                        if !output.streams() {
                            output.prefetch(at + LOOKAHEAD, tile);
                        }
                        let window =
                            match values.get(steps.at(0)..).filter(|rest| rest.len() >= span) {
                                Some(window) => window,
                                None => padded(simd, values, steps, staged),
                            };
                        let sums = plan.filter.tile(simd, window, parameters);
                        if activation == Activation::Identity && first + tile <= output_len {
                            output.stream::<S>(at, cast_slice(&sums));
                        } else {
                            let mut sums = sums;
                            let results: &mut [S::Elem] = cast_slice_mut(&mut sums);
                            activate(activation, results);
                            if output_len < time.output {
                                results[output_len.saturating_sub(first).min(tile)..]
                                    .fill(S::Elem::ZERO);
                            }
                            output.stream::<S>(at, &results[..tile.min(time.output - first)]);
                        }
                    }
                },
            );
        }
    });
}

/// Sweeps a tile of steps across a band of channels, so that memory is read and written by rows.
///
/// Each vector of channels keeps its recent steps next to each other. In the tensor they are often
/// a multiple of 4 KiB apart, and would all compete for one set of the cache.
pub(super) fn across_channels<S: Simd>(
    simd: S,
    plan: &Plan<S, ChannelLanes>,
    operands: &[&[S::Elem]],
    output: &Output<S::Elem>,
) {
    let input = operands[0];
    let weight = operands[1];
    let bias = operands.get(2).copied();
    let geometry = plan.geometry;
    let strip = &plan.strips.strips[0];
    let workers = plan.workers();
    let time = geometry.time();
    let channels = geometry.channels();
    let halo = strip.halo;
    let tiles = time.output.div_ceil(TILE);
    let all_lines = channels.div_ceil(S::LANES);
    // Tiles that a history takes before its last steps move to its front.
    let rounds = 2 * halo.div_ceil(TILE).max(1);
    let slots = (halo + rounds * TILE) | 1;
    let lines = even_part(all_lines, BAND_BYTES / ((slots + time.kernel) * size_of::<S::Vector>()));
    let bands = all_lines.div_ceil(lines);
    let all_tiles = geometry.batch() * tiles;
    let run =
        (bands * all_tiles).div_ceil(workers.balanced_tasks()).max(rounds).min(all_tiles.max(1));
    // Padded, so that the rows of a tile fall into different sets of the cache.
    let pitch = (lines + 2) * S::LANES;
    let zeros = vec![S::Elem::ZERO; pitch];
    let state = || {
        (
            Parameters::new(lines, &plan.filter.taps),
            Scratch::<S::Vector>::new(lines * slots),
            Scratch::new(TILE * pitch),
        )
    };

    let workers =
        workers.with_scratch(lines * (slots + time.kernel + TILE) * size_of::<S::Vector>());
    workers.for_each_with(
        0..bands * all_tiles.div_ceil(run),
        state,
        |(parameters, histories, results), task| {
            // A last vector that is not full overlaps the one before it.
            let owned = part(channels, lines * S::LANES, task % bands);
            let read = owned.start.min(channels - S::LANES)..owned.end;
            let last = read.len() - S::LANES;
            let vectors =
                || (0..read.len().div_ceil(S::LANES)).map(move |line| (line * S::LANES).min(last));
            let own = vectors().map(|at| read.start + at..read.start + at + S::LANES);
            parameters.load::<ChannelLanes>(simd, own, weight, bias, time.kernel);
            let (indices, results, histories): (_, &mut [S::Elem], &mut [S::Vector]) =
                (part(all_tiles, run, task / bands), results, histories);
            let mut round = 0;
            for index in indices.clone() {
                let item = index / tiles;
                let first = index % tiles * TILE;
                let [input_len, output_len] = geometry.item_lens(item);
                let steps = Steps::run(first as isize + strip.offset, halo + TILE);
                let row = |slot: usize| match steps.at(slot) {
                    step if step < input_len => {
                        &input[(item * time.input + step) * channels..][read.clone()]
                    }
                    _ => &zeros[..read.len()],
                };
                let rows: [_; TILE] = std::array::from_fn(|slot| row(halo + slot));
                let mut ahead = Region::new(
                    rows[0].as_ptr().wrapping_add(TILE * channels),
                    [TILE, read.len()],
                    channels,
                );
                simd.vectorize(
                    #[inline(always)]
                    || {
                        if first == 0 || index == indices.start {
                            round = 0;
                            for (slot, row) in (0..halo).map(|slot| (slot, row(slot))) {
                                for (at, history) in
                                    vectors().zip(histories.chunks_exact_mut(slots))
                                {
                                    history[slot] = simd.load(&row[at..]);
                                }
                            }
                        }
                        for ((at, history), parameters) in
                            vectors().zip(histories.chunks_exact_mut(slots)).zip(parameters.lines())
                        {
                            ahead.fetch(TILE * size_of::<S::Vector>());
                            if round == rounds {
                                let (front, back) = history.split_at_mut(rounds * TILE);
                                gather(
                                    simd,
                                    cast_slice_mut(&mut front[..halo]),
                                    cast_slice(back),
                                    1,
                                );
                            }
                            let window =
                                &mut history[if round == rounds { 0 } else { round * TILE }..];
                            for (slot, row) in window[halo..][..TILE].iter_mut().zip(rows) {
                                *slot = simd.load(&row[at..]);
                            }
                            let sums = plan.filter.tile(simd, cast_slice(window), parameters);
                            for (row, &sum) in sums.iter().enumerate() {
                                simd.store(&mut results[row * pitch + at..], sum);
                            }
                        }
                        round = round % rounds + 1;
                        for (step, row) in (first..time.output).zip(results.chunks_mut(pitch)) {
                            let row = &mut row[owned.start - read.start..][..owned.len()];
                            if step < output_len {
                                activate(geometry.activation(), row)
                            } else {
                                row.fill(S::Elem::ZERO)
                            }
                            output.stream::<S>(
                                (item * time.output + step) * channels + owned.start,
                                row,
                            );
                        }
                    },
                );
            }
        },
    );
}

#[inline(always)]
fn padded<'a, S: Simd>(
    simd: S,
    values: &[S::Elem],
    steps: Steps,
    staged: &'a mut [S::Elem],
) -> &'a [S::Elem] {
    let inside = steps.within(values.len());
    staged.fill(S::Elem::ZERO);
    if !inside.is_empty() {
        gather(simd, &mut staged[inside.clone()], &values[steps.at(inside.start)..], 1);
    }
    staged
}
