//! Gather, product and accumulation in one microkernel.
//!
//! Within a block of result rows, the pairs of one tap share a weight matrix. The microkernel reads
//! their source rows where they lie and adds into the block's sums, which stay in cache.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Links, Map, TapBlock};

use crate::Element;
use crate::index::{Gathered, Matrix, Strided};
use crate::long_sums::{LongSums, runs};
use crate::microkernel::{PANEL_VECTORS, Panel, Store, panel_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::rows::{gather, prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::partial_vector;

pub(crate) fn run<S: Simd>(
    simd: S,
    map: &Map,
    channels: [usize; 2],
    pass: Pass,
    operands: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let [inputs, outputs] = channels;
    assert!(inputs > 0 && outputs > 0, "channels of {map:?}");
    log::trace!("{pass:?} of {map:?}: GatherProduct on {}", S::NAME);
    let [features, other] = operands;
    match pass {
        Pass::Forward => convolve(
            simd,
            map.links(),
            features,
            &Weights::pack(simd, other, channels, [outputs, 1]),
            bias,
        ),
        Pass::InputGrad => {
            let weights = Weights::pack(simd, other, [outputs, inputs], [1, outputs]);
            convolve(simd, map.reversed().links(), features, &weights, None)
        }
        Pass::WeightGrad => weight_grad(simd, map.links(), channels, operands),
    }
}

/// `[tap][panel][source channel][vector]`.
struct Weights<S: Simd> {
    packed: Scratch<S::Vector>,
    sources: usize,
    results: usize,
    vectors: usize,
}

impl<S: Simd> Weights<S> {
    /// `pitches` step through one tap's matrix by source channel and by result channel.
    fn pack(
        simd: S,
        weight: &[S::Elem],
        [sources, results]: [usize; 2],
        pitches: [usize; 2],
    ) -> Self {
        let vectors = results.div_ceil(S::LANES);
        let mut packed = Scratch::new(weight.len() / results * vectors);
        let taps = packed.chunks_mut(sources * vectors).zip(weight.chunks(sources * results));
        Workers::for_work(8.0 * weight.len() as f64).for_each(taps, |(packed, matrix)| {
            packed.fill(simd.zero());
            for (panel, packed) in parts(0..results, PANEL_VECTORS * S::LANES)
                .zip(packed.chunks_mut(sources * PANEL_VECTORS))
            {
                for (source, row) in packed.chunks_mut(panel.len().div_ceil(S::LANES)).enumerate() {
                    let values = &matrix[source * pitches[0] + panel.start * pitches[1]..];
                    gather(simd, &mut cast_slice_mut(row)[..panel.len()], values, pitches[1]);
                }
            }
        });
        Self { packed, sources, results, vectors }
    }

    /// The rows of one tap's matrix from source channel `first` on.
    fn panel(&self, tap: usize, vectors: &Range<usize>, first: usize) -> Panel<'_, S::Vector> {
        let start = (tap * self.vectors + vectors.start) * self.sources;
        Panel::dense(&self.packed[start + first * vectors.len()..], vectors.len())
    }
}

fn convolve<S: Simd>(
    simd: S,
    links: &Links,
    features: &[S::Elem],
    weights: &Weights<S>,
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let &Weights { sources: depth, results: channels, vectors, .. } = weights;
    let start: Vec<S::Vector> = parts(0..channels, S::LANES)
        .map(|part| bias.map_or(simd.zero(), |bias| partial_vector(simd, &bias[part])))
        .collect();
    let work = (links.sources().len() + links.rows()) as f64 * (depth.max(16) * channels) as f64;
    let workers =
        Workers::for_work(work).with_scratch(Links::BLOCK_ROWS * vectors * size_of::<S::Vector>());

    let kernel = |output: &Output<S::Elem>| {
        workers.for_each_with(
            links.blocks().iter(),
            || Scratch::new(Links::BLOCK_ROWS * vectors),
            |sums, block| {
                let sums = &mut sums[..block.rows.len() * vectors];
                sums[..vectors].copy_from_slice(&start);
                repeat_start(sums, vectors);
                add_block(simd, links, block, features, weights, sums);
                simd.vectorize(
                    #[inline(always)]
                    || {
                        for (row, sums) in block.rows.clone().zip(sums.chunks_exact(vectors)) {
                            output.write::<S>(row * channels, &cast_slice(sums)[..channels]);
                        }
                    },
                );
            },
        );
    };
    #[allow(unsafe_code)]
    // SAFETY: the blocks partition the rows, and each row is written whole.
    unsafe {
        Output::fill(links.rows() * channels, kernel)
    }
}

/// Adds the products of all the pairs of `block` to its `sums`.
fn add_block<S: Simd>(
    simd: S,
    links: &Links,
    block: &TapBlock,
    features: &[S::Elem],
    weights: &Weights<S>,
    sums: &mut [S::Vector],
) {
    /// Pairs whose source rows stay in L1 while every panel passes: whole register tiles.
    const PAIRS: usize = 48;
    /// Additions to a row that need no counting: those of a full 5x5x5 kernel.
    const FEW_ADDITIONS: usize = 125;
    let &Weights { sources: depth, vectors, .. } = weights;
    let runs: Vec<_> = runs(depth).collect();
    let most_pairs = block.rows.clone().map(|row| links.pairs(row).len()).fold(0, usize::max);
    let is_long = most_pairs * runs.len() > FEW_ADDITIONS;
    let mut long_sums = LongSums::<S::Elem>::new();
    let mut upcoming = block.lists.sources.iter().skip(PAIRS);
    for tap in 0..links.tap_count() {
        let (sources, results) = block.lists.of(tap);
        for (sources, results) in sources.chunks(PAIRS).zip(results.chunks(PAIRS)) {
            for &row in upcoming.by_ref().take(sources.len()) {
                prefetch(features, row as usize * depth, depth);
            }
            let source_rows = Gathered::new(sources, depth);
            let result_rows = Gathered::new(results, vectors);
            for run in &runs {
                if is_long {
                    long_sums.make_room(most_repeats(results), sums);
                }
                let rows = Matrix {
                    data: &features[run.start..],
                    outer: source_rows,
                    depth: Strided { len: run.len(), step: 1 },
                };
                for panel in parts(0..vectors, PANEL_VECTORS) {
                    let weights = weights.panel(tap, &panel, run.start);
                    let sums = &mut sums[panel.start..];
                    panel_product(simd, rows, weights, sums, result_rows, Store::Add);
                }
            }
        }
    }
    long_sums.finish(sums);
}

/// Of any one of the sorted `rows`. A caller's map may send many pairs of one tap to the same row.
fn most_repeats(rows: &[u32]) -> usize {
    rows.chunk_by(PartialEq::eq).map(<[u32]>::len).fold(0, usize::max)
}

/// Fills `values` with copies of its first `len`.
fn repeat_start<T: Copy>(values: &mut [T], mut len: usize) {
    while len < values.len() {
        values.copy_within(..len.min(values.len() - len), len);
        len *= 2;
    }
}

/// A task sums some taps over a share of the blocks; how they are cut depends only on the sizes.
fn weight_grad<S: Simd>(
    simd: S,
    links: &Links,
    [inputs, outputs]: [usize; 2],
    [features, grad]: [&[S::Elem]; 2],
) -> Vec<S::Elem> {
    /// All the shares' sums together, unless there is only one share.
    const SHARES_BYTES: usize = 8 << 20;
    const TASK_WORK: f64 = 8e6;
    const MOST_TASKS: usize = 96;
    /// Pairs in one running sum.
    const PAIRS: usize = 96;
    let blocks = links.blocks();
    let taps = links.tap_count();
    let vectors = outputs.div_ceil(S::LANES);
    let work = links.sources().len() as f64 * (inputs.max(16) * outputs) as f64;
    let tap_sums = inputs * vectors;
    let tasks = ((work / TASK_WORK) as usize).clamp(1, MOST_TASKS);
    let shares = tasks
        .min(SHARES_BYTES / (taps * tap_sums * size_of::<S::Vector>()))
        .min(blocks.len())
        .max(1);
    let share_blocks = blocks.len().div_ceil(shares);
    let task_taps = even_part(taps, taps * shares / tasks);

    let mut sums = Scratch::<S::Vector>::new(shares * taps * tap_sums);
    let tasks: Vec<_> = (sums.chunks_mut(taps * tap_sums).enumerate())
        .flat_map(|(share, sums)| {
            parts(0..taps, task_taps)
                .zip(sums.chunks_mut(task_taps * tap_sums))
                .map(move |task| (share, task))
        })
        .collect();
    let grads = || {
        let mut grads = Scratch::<S::Vector>::new(PAIRS * vectors);
        grads.fill(simd.zero());
        grads
    };
    Workers::for_work(work).for_each_with(
        tasks.into_iter(),
        grads,
        |grads, (share, (taps, sums))| {
            sums.fill(simd.zero());
            let mut long_sums: Vec<_> = taps.clone().map(|_| LongSums::<S::Elem>::new()).collect();
            for block in blocks.get(part(blocks.len(), share_blocks, share)).unwrap_or(&[]) {
                let tap_sums = sums.chunks_mut(tap_sums).zip(&mut long_sums);
                for (tap, (sums, long_sums)) in taps.clone().zip(tap_sums) {
                    let (sources, results) = block.lists.of(tap);
                    for (sources, results) in sources.chunks(PAIRS).zip(results.chunks(PAIRS)) {
                        long_sums.make_room(1, sums);
                        let grad = &grad[block.rows.start * outputs..];
                        let rows = grads.chunks_exact_mut(vectors);
                        simd.vectorize(
                            #[inline(always)]
                            move || {
                                for ((row, &result), &source) in rows.zip(results).zip(sources) {
                                    prefetch(features, source as usize * inputs, inputs);
                                    gather(
                                        simd,
                                        &mut cast_slice_mut(row)[..outputs],
                                        &grad[result as usize * outputs..],
                                        1,
                                    );
                                }
                            },
                        );
                        let columns = Matrix {
                            data: features,
                            outer: Strided { len: inputs, step: 1 },
                            depth: Gathered::new(sources, inputs),
                        };
                        for panel in parts(0..vectors, PANEL_VECTORS) {
                            let grads = Panel {
                                data: &grads[panel.start..],
                                pitch: vectors,
                                width: panel.len(),
                            };
                            panel_product(
                                simd,
                                columns,
                                grads,
                                &mut sums[panel.start..],
                                Strided { len: inputs, step: vectors },
                                Store::Add,
                            );
                        }
                    }
                }
            }
            for (long_sums, sums) in long_sums.into_iter().zip(sums.chunks_mut(tap_sums)) {
                long_sums.finish(sums);
            }
        },
    );

    let mut total = vec![S::Elem::ZERO; taps * inputs * outputs];
    let padded = vectors * S::LANES;
    let sums: &[S::Elem] = cast_slice(&sums);
    Workers::for_work(8.0 * sums.len() as f64).for_each(
        total.chunks_mut(inputs * outputs).enumerate(),
        |(tap, total)| {
            for share in sums.chunks(taps * inputs * padded) {
                for (total, sums) in
                    total.chunks_mut(outputs).zip(share[tap * inputs * padded..].chunks(padded))
                {
                    total.iter_mut().zip(sums).for_each(|(total, &sum)| *total += sum);
                }
            }
        },
    );
    total
}
