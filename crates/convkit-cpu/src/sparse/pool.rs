//! Sums, averages and maxima over each row's sources.

use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::sparse::{Links, Map, Pool, Scale};

use crate::Element;
use crate::allocator::HUGE_PAGE;
use crate::long_sums::{LongSums, RUN};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::parts;
use crate::rows::prefetch;
use crate::simd::Simd;

const TASK_ROWS: usize = 512;
/// Pairs between a row's prefetch and its use: enough to cover a trip to memory.
const LOOKAHEAD: usize = 16;

pub(crate) fn run<S: Simd>(
    simd: S,
    map: &Map,
    channels: usize,
    pool: Pool,
    operands: &[&[S::Elem]],
) -> Vec<S::Elem> {
    log::trace!("{pool:?} of {map:?}: Gather on {}", S::NAME);
    let features = Rows { values: operands[0], channels };
    match pool {
        Pool::Sum(Scale::None) => sum(simd, map.links(), features, |_| one(), |_| one()),
        Pool::Sum(Scale::ByResult) => sum(simd, map.links(), features, |_| one(), reciprocal),
        Pool::Sum(Scale::BySource) => {
            let reversed = map.reversed();
            let counts = reversed.links();
            sum(
                simd,
                map.links(),
                features,
                |source| reciprocal(counts.pairs(source).len()),
                |_| one(),
            )
        }
        Pool::Max => max(simd, map.links(), features),
        Pool::MaxGrad => max_grad(simd, map, features, Rows { values: operands[1], channels }),
    }
}

#[derive(Clone, Copy)]
struct Rows<'a, T> {
    values: &'a [T],
    channels: usize,
}

impl<'a, T> Rows<'a, T> {
    #[inline(always)]
    fn row(self, row: u32) -> &'a [T] {
        &self.values[row as usize * self.channels..][..self.channels]
    }
}

fn one<T: Element>() -> T {
    T::from_f64(1.0)
}

#[inline(always)]
fn reciprocal<T: Element>(count: usize) -> T {
    T::from_f64(1.0 / f64::from(count.max(1) as u32))
}

fn workers(links: &Links, channels: usize) -> Workers {
    // A gathered value takes as long as several multiply-adds.
    Workers::for_work(8.0 * (links.sources().len() + links.rows()) as f64 * channels as f64)
}

/// Has `fill` compute each result row into a buffer, from the row's number and its sources.
#[inline(always)]
fn row_by_row<S: Simd>(
    simd: S,
    links: &Links,
    gathered: Rows<S::Elem>,
    fill: impl Fn(usize, &[u32], &mut [S::Elem]) + Sync,
) -> Vec<S::Elem> {
    let channels = gathered.channels;
    let sources = links.sources();
    let kernel = |output: &Output<S::Elem>| {
        let buffer = || vec![S::Elem::ZERO; channels];
        let workers = workers(links, channels);
        // Whole huge pages where there are enough, so that a thread writes a fresh page while the
        // zeros that the system put there are still in its cache.
        let page_rows = 2 * HUGE_PAGE / (channels.max(1) * size_of::<S::Elem>());
        let task_rows = (links.rows() / workers.balanced_tasks()).min(page_rows).max(TASK_ROWS);
        workers.for_each_with(parts(0..links.rows(), task_rows), buffer, |buffer, rows| {
            let buffer = &mut buffer[..];
            let fill = &fill;
            simd.vectorize(
                #[inline(always)]
                move || {
                    for row in rows {
                        let pairs = links.pairs(row);
                        for &ahead in sources
                            .get(pairs.start + LOOKAHEAD..pairs.end + LOOKAHEAD)
                            .unwrap_or(&[])
                        {
                            prefetch(gathered.values, ahead as usize * channels, channels);
                        }
                        fill(row, &sources[pairs], buffer);
                        output.write::<S>(row * channels, buffer);
                    }
                },
            );
        });
    };
    #[allow(unsafe_code)]
    // SAFETY: the tasks partition the rows, and each row is written whole.
    unsafe {
        Output::fill(links.rows() * channels, kernel)
    }
}

/// Each term is weighed by a function of its source, and each sum by one of its number of terms.
fn sum<S: Simd>(
    simd: S,
    links: &Links,
    features: Rows<S::Elem>,
    term_factor: impl Fn(usize) -> S::Elem + Sync,
    sum_factor: impl Fn(usize) -> S::Elem + Sync,
) -> Vec<S::Elem> {
    let channels = features.channels;
    row_by_row(
        simd,
        links,
        features,
        #[inline(always)]
        |_, sources, sums| {
            let sum_factor = sum_factor(sources.len());
            if sources.len() > RUN {
                return long_sum(features, sources, &term_factor, sum_factor, sums);
            }
            macro_rules! in_registers {
                ($vectors:literal, $first:expr) => {{
                    let first = $first;
                    let mut vectors = [simd.zero(); $vectors];
                    for &source in sources {
                        let values = &features.row(source)[first..][..$vectors * S::LANES];
                        let factor = simd.splat(term_factor(source as usize));
                        for (i, vector) in vectors.iter_mut().enumerate() {
                            *vector =
                                simd.mul_add(simd.load(&values[i * S::LANES..]), factor, *vector);
                        }
                    }
                    for vector in &mut vectors {
                        *vector = simd.mul(*vector, simd.splat(sum_factor));
                    }
                    sums[first..][..$vectors * S::LANES].copy_from_slice(cast_slice(&vectors));
                    first + $vectors * S::LANES
                }};
            }
            if channels < S::LANES {
                for (channel, sum) in sums.iter_mut().enumerate() {
                    let term = |&source: &u32| {
                        features.row(source)[channel] * term_factor(source as usize)
                    };
                    *sum = sources.iter().map(term).fold(S::Elem::ZERO, |sum, term| sum + term)
                        * sum_factor;
                }
                return;
            }
            let mut done = 0;
            while done < channels {
                done = match (channels - done) / S::LANES {
                    8.. => in_registers!(8, done),
                    4.. => in_registers!(4, done),
                    2.. => in_registers!(2, done),
                    // The last vector overlaps the one before it.
                    _ => in_registers!(1, done.min(channels - S::LANES)),
                };
            }
        },
    )
}

/// One row of [`sum`] that has too many sources for a running sum, as a crowded voxel does.
#[inline(never)]
fn long_sum<T: Element>(
    features: Rows<T>,
    sources: &[u32],
    term_factor: impl Fn(usize) -> T,
    sum_factor: T,
    sums: &mut [T],
) {
    let mut long_sums = LongSums::<T>::new();
    sums.fill(T::ZERO);
    for &source in sources {
        long_sums.make_room(1, sums);
        let factor = term_factor(source as usize);
        for (sum, &value) in sums.iter_mut().zip(features.row(source)) {
            *sum += value * factor;
        }
    }
    long_sums.finish(sums);
    for sum in sums {
        *sum = *sum * sum_factor;
    }
}

#[inline(always)]
fn beats<T: Element>(value: T, best: T) -> bool {
    (value > best) | best.is_nan()
}

fn max<S: Simd>(simd: S, links: &Links, features: Rows<S::Elem>) -> Vec<S::Elem> {
    row_by_row(
        simd,
        links,
        features,
        #[inline(always)]
        |_, sources, largest| {
            let Some((&first, rest)) = sources.split_first() else {
                return largest.fill(S::Elem::ZERO);
            };
            largest.copy_from_slice(features.row(first));
            for &source in rest {
                for (best, &value) in largest.iter_mut().zip(features.row(source)) {
                    *best = if beats(value, *best) { value } else { *best };
                }
            }
        },
    )
}

/// The source row that wins each channel of `rows`.
#[inline(always)]
fn find_winners<T: Element>(
    links: &Links,
    features: Rows<T>,
    rows: Range<usize>,
    winners: &mut [u32],
) {
    let mut largest = vec![T::ZERO; features.channels];
    for (row, winners) in rows.zip(winners.chunks_exact_mut(features.channels)) {
        largest.fill(T::from_f64(f64::NAN));
        for &source in &links.sources()[links.pairs(row)] {
            for ((best, winner), &value) in
                largest.iter_mut().zip(winners.iter_mut()).zip(features.row(source))
            {
                (*best, *winner) =
                    if beats(value, *best) { (value, source) } else { (*best, *winner) };
            }
        }
    }
}

fn max_grad<S: Simd>(
    simd: S,
    map: &Map,
    features: Rows<S::Elem>,
    grad: Rows<S::Elem>,
) -> Vec<S::Elem> {
    let links = map.links();
    let channels = features.channels;
    let mut winners = vec![0; grad.values.len()];
    let tasks =
        parts(0..links.rows(), TASK_ROWS).zip(winners.chunks_mut(TASK_ROWS * channels.max(1)));
    workers(links, channels).for_each(tasks, |(rows, winners)| {
        simd.vectorize(
            #[inline(always)]
            move || find_winners(links, features, rows, winners),
        );
    });

    let winners = Rows { values: &winners[..], channels };
    row_by_row(
        simd,
        map.reversed().links(),
        grad,
        #[inline(always)]
        |row, outputs, sums| {
            let mut long_sums = LongSums::<S::Elem>::new();
            sums.fill(S::Elem::ZERO);
            for (i, &output) in outputs.iter().enumerate() {
                // A caller's map may join two rows by several taps.
                if i > 0 && outputs[i - 1] == output {
                    continue;
                }
                long_sums.make_room(1, sums);
                for ((sum, &winner), &grad) in
                    sums.iter_mut().zip(winners.row(output)).zip(grad.row(output))
                {
                    *sum += if winner == row as u32 { grad } else { S::Elem::ZERO };
                }
            }
            long_sums.finish(sums);
        },
    )
}
