//! Unfold and fold.
//!
//! A task owns a box of the result that is contiguous and fits the cache. It zeroes the box, and
//! then copies or adds one row for each tap and each row of windows, so padding costs nothing.
//! Under a stride of 4 or more, as for patches, four neighbouring taps move as one transposed block.

#![allow(unsafe_code)]

mod reading;

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::columns::ColumnsGeometry;

use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::rows::{add_row, gather};
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};
use reading::{Counts, Ranges, Reading, offset, volume};

/// Elements in a box of an image, which every tap adds to.
const IMAGE_BOX: usize = 64 << 10;
/// Windows in a box of columns, which is written once for each tap.
const WINDOW_BOX: usize = 4 << 10;

pub(crate) fn unfold<S: Simd>(
    simd: S,
    geometry: &ColumnsGeometry,
    image: &[S::Elem],
) -> Vec<S::Elem> {
    log::trace!("Unfold of {geometry}: Rows on {}", S::NAME);
    let (axes, taps, positions) = (geometry.axes(), geometry.taps(), geometry.positions());
    let (lens, size) = (axes.map(|axis| axis.output), axes.map(|axis| axis.input));
    let kernel = |columns: &Output<S::Elem>| {
        for_each_box(geometry, lens, WINDOW_BOX, |planes, windows| {
            let reading = Reading::new(axes, &size.map(|len| 0..len), windows);
            let counts = geometry.averaged().then(|| Counts::new(axes, reading.inputs(windows)));
            for plane in planes {
                let image = &image[plane * geometry.volume()..];
                let first = offset(lens, windows.each_ref().map(|range| range.start));
                reading.for_each_tap(|number, tap| {
                    let at = (plane * taps + number) * positions;
                    if counts.is_none()
                        && reading.moves_four::<S>(tap)
                        && reading.fills(tap, windows)
                    {
                        simd.vectorize(
                            #[inline(always)]
                            || {
                                reading.for_each_row(
                                    tap,
                                    #[inline(always)]
                                    |window, input, len| {
                                        for (x, lanes) in blocks::<S>(len, axes[2].stride) {
                                            let (source, at) = (
                                                &image[offset(size, input) + x * lanes.pitch..],
                                                at + offset(lens, window) + x,
                                            );
                                            load_transposed(
                                                simd,
                                                source,
                                                lanes,
                                                4,
                                                #[inline(always)]
                                                |tap, values| {
                                                    columns.write::<S>(
                                                        at + tap * positions,
                                                        cast_slice(&[values]),
                                                    );
                                                },
                                            );
                                        }
                                    },
                                )
                            },
                        );
                        return 4;
                    }
                    columns.with_zeros(at + first, volume(windows), |values| {
                        simd.vectorize(
                            #[inline(always)]
                            || {
                                reading.for_each_row(
                                    tap,
                                    #[inline(always)]
                                    |window, input, len| {
                                        let row =
                                            &mut values[offset(lens, window) - first..][..len];
                                        gather(
                                            simd,
                                            row,
                                            &image[offset(size, input)..],
                                            axes[2].stride,
                                        );
                                        if let Some(counts) = &counts {
                                            counts.divide(row, input, axes[2].stride);
                                        }
                                    },
                                )
                            },
                        )
                    });
                    1
                });
            }
        });
    };
    // SAFETY: the boxes cover each window of each plane once, and every tap fills its part of a box.
    unsafe { Output::fill(geometry.planes() * taps * positions, kernel) }
}

pub(crate) fn fold<S: Simd>(
    simd: S,
    geometry: &ColumnsGeometry,
    columns: &[S::Elem],
) -> Vec<S::Elem> {
    log::trace!("Fold of {geometry}: Rows on {}", S::NAME);
    let (axes, taps, positions) = (geometry.axes(), geometry.taps(), geometry.positions());
    let (lens, size) = (axes.map(|axis| axis.output), axes.map(|axis| axis.input));
    let kernel = |image: &Output<S::Elem>| {
        for_each_box(geometry, size, IMAGE_BOX, |planes, inputs| {
            let reading = Reading::new(axes, inputs, &lens.map(|len| 0..len));
            let counts = geometry.averaged().then(|| Counts::new(axes, inputs.clone()));
            let first = offset(size, inputs.each_ref().map(|range| range.start));
            for plane in planes {
                image.with_zeros(plane * geometry.volume() + first, volume(inputs), |sums| {
                    reading.for_each_tap(|number, tap| {
                        let columns = &columns[(plane * taps + number) * positions..];
                        if reading.moves_four::<S>(tap) {
                            simd.vectorize(
                                #[inline(always)]
                                || {
                                    reading.for_each_row(
                                        tap,
                                        #[inline(always)]
                                        |window, input, len| {
                                            let (sums, rows) = (
                                                &mut sums[offset(size, input) - first..],
                                                &columns[offset(lens, window)..],
                                            );
                                            add_four_rows(
                                                simd,
                                                sums,
                                                axes[2].stride,
                                                rows,
                                                [len, positions],
                                            );
                                        },
                                    )
                                },
                            );
                            return 4;
                        }
                        simd.vectorize(
                            #[inline(always)]
                            || {
                                reading.for_each_row(
                                    tap,
                                    #[inline(always)]
                                    |window, input, len| {
                                        let row = &columns[offset(lens, window)..][..len];
                                        add_row(
                                            simd,
                                            &mut sums[offset(size, input) - first..],
                                            row,
                                            axes[2].stride,
                                        );
                                    },
                                )
                            },
                        );
                        1
                    });
                    let Some(counts) = &counts else { return };
                    let rows =
                        inputs[0].clone().flat_map(|z| inputs[1].clone().map(move |y| (z, y)));
                    for ((z, y), row) in rows.zip(sums.chunks_mut(inputs[2].len())) {
                        counts.divide(row, [z, y, inputs[2].start], 1);
                    }
                });
            }
        });
    };
    // SAFETY: the boxes cover each entry of each plane once.
    unsafe { Output::fill(geometry.planes() * geometry.volume(), kernel) }
}

/// The first window of each vector of `len` windows. The last vector overlaps the one before it.
#[inline(always)]
fn blocks<S: Simd>(len: usize, stride: usize) -> impl Iterator<Item = (usize, Lanes)> {
    let lanes = Lanes { count: S::LANES, pitch: stride };
    (0..len.div_ceil(S::LANES)).map(move |block| ((block * S::LANES).min(len - S::LANES), lanes))
}

/// Adds entry `x` of each of four `rows` to the four sums from `x * stride` on.
#[inline(always)]
fn add_four_rows<S: Simd>(
    simd: S,
    sums: &mut [S::Elem],
    stride: usize,
    rows: &[S::Elem],
    [len, pitch]: [usize; 2],
) {
    #[inline(always)]
    fn totals<S: Simd>(
        simd: S,
        sums: &[S::Elem],
        lanes: Lanes,
        rows: &[S::Elem],
        pitch: usize,
    ) -> [S::Vector; 4] {
        let mut totals = [simd.zero(); 4];
        load_transposed(
            simd,
            sums,
            lanes,
            4,
            #[inline(always)]
            |tap, sum| totals[tap] = simd.add(sum, simd.load(&rows[tap * pitch..])),
        );
        totals
    }
    // The last block is summed before the one that it overlaps is stored.
    let last = len - S::LANES;
    let tail = totals(
        simd,
        &sums[last * stride..],
        Lanes { count: S::LANES, pitch: stride },
        &rows[last..],
        pitch,
    );
    for (x, lanes) in blocks::<S>(len, stride) {
        let block = if x == last {
            tail
        } else {
            totals(simd, &sums[x * stride..], lanes, &rows[x..], pitch)
        };
        write_transposed(
            simd,
            &mut sums[x * stride..],
            lanes,
            4,
            #[inline(always)]
            |tap| block[tap],
        );
    }
}

/// Cuts planes of `lens` into contiguous boxes of at most `limit` entries, and shares them out.
fn for_each_box(
    geometry: &ColumnsGeometry,
    lens: [usize; 3],
    limit: usize,
    run: impl Fn(Range<usize>, &Ranges) + Sync,
) {
    /// Multiply-adds that take as long as a value's trip from or to memory.
    const MEMORY: f64 = 16.0;
    let (planes, volume) = (geometry.planes(), lens.iter().product::<usize>());
    let moved = geometry.volume() + geometry.taps() * geometry.positions();
    let workers = Workers::for_work(MEMORY * (planes * moved) as f64);
    let balanced = (planes * volume).div_ceil(workers.balanced_tasks());
    let limit = limit.min(balanced.max(lens[2].min(WINDOW_BOX)));
    // An axis is cut only if those before it are cut into single entries.
    let sizes: [usize; 3] =
        from_fn(|axis| even_part(lens[axis], limit / lens[axis + 1..].iter().product::<usize>()));
    let counts: [usize; 3] = from_fn(|axis| lens[axis].div_ceil(sizes[axis]));
    let (boxes, run_len) = (counts.iter().product::<usize>(), (balanced / volume).max(1));
    workers.for_each(0..planes.div_ceil(run_len) * boxes, |task| {
        let index = [
            task / counts[2] / counts[1] % counts[0],
            task / counts[2] % counts[1],
            task % counts[2],
        ];
        run(
            part(planes, run_len, task / boxes),
            &from_fn(|axis| part(lens[axis], sizes[axis], index[axis])),
        );
    });
}
