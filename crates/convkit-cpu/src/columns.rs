//! Unfold and fold.
//!
//! A task owns a box of the result that is contiguous and fits the cache. It zeroes the box, and
//! then copies or adds one row for each tap and each row of windows, so padding costs nothing.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::Axis;
use convkit_geometry::columns::ColumnsGeometry;

use crate::Element;
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::rows::{add_row, gather};
use crate::simd::Simd;

/// Elements in a box of an image, which every tap adds to.
const IMAGE_BOX: usize = 64 << 10;
/// Windows in a box of columns, which is written once for each tap.
const WINDOW_BOX: usize = 4 << 10;

/// A range of each spatial axis.
type Ranges = [Range<usize>; 3];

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
                let image = &image[plane * geometry.volume()..][..geometry.volume()];
                reading.for_each_tap(|number, tap| {
                    let at = (plane * taps + number) * positions;
                    let first = offset(lens, windows.each_ref().map(|range| range.start));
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
                        let columns = &columns[(plane * taps + number) * positions..][..positions];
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
                        )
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

#[inline(always)]
fn offset(lens: [usize; 3], [z, y, x]: [usize; 3]) -> usize {
    (z * lens[1] + y) * lens[2] + x
}

fn volume(ranges: &Ranges) -> usize {
    ranges.iter().map(Range::len).product()
}

/// For each tap of each axis, those of some windows in which it reads one of some inputs.
struct Reading {
    axes: [Axis; 3],
    windows: [Vec<Range<usize>>; 3],
}

impl Reading {
    fn new(axes: [Axis; 3], inputs: &Ranges, windows: &Ranges) -> Self {
        let of_tap = |axis: usize, tap| {
            let all = axes[axis].outputs_reading(tap, &inputs[axis]);
            all.start.max(windows[axis].start)..all.end.min(windows[axis].end)
        };
        Self {
            axes,
            windows: from_fn(|axis| (0..axes[axis].kernel).map(|tap| of_tap(axis, tap)).collect()),
        }
    }

    /// The box of the inputs that `windows` span.
    fn inputs(&self, windows: &Ranges) -> Ranges {
        from_fn(|i| {
            let (axis, Range { start, end }) = (self.axes[i], windows[i].clone());
            let reach = (axis.kernel - 1) * axis.dilation + 1;
            let inside = |padded: usize| padded.saturating_sub(axis.pad_before).min(axis.input);
            inside(start * axis.stride)..inside((end - 1) * axis.stride + reach)
        })
    }

    /// Calls `visit(number, tap)` in the order of the columns' rows.
    #[inline(always)]
    fn for_each_tap(&self, mut visit: impl FnMut(usize, [usize; 3])) {
        let kernel = self.axes.map(|axis| axis.kernel);
        for z in 0..kernel[0] {
            for y in 0..kernel[1] {
                (0..kernel[2]).for_each(|x| visit(offset(kernel, [z, y, x]), [z, y, x]));
            }
        }
    }

    /// Calls `visit(first window, first input, len)` for each row of windows that `tap` is inside in.
    #[inline(always)]
    fn for_each_row(&self, tap: [usize; 3], mut visit: impl FnMut([usize; 3], [usize; 3], usize)) {
        let [zs, ys, xs]: Ranges = from_fn(|axis| self.windows[axis][tap[axis]].clone());
        if xs.is_empty() {
            return;
        }
        let input = |axis: usize, window| self.axes[axis].input_at(tap[axis], window);
        let (x, len) = (input(2, xs.start), xs.len());
        for z in zs {
            for y in ys.clone() {
                visit([z, y, xs.start], [input(0, z), input(1, y), x], len);
            }
        }
    }
}

/// How many windows hold each entry of a box: the product of one count for each axis.
struct Counts<T> {
    inputs: Ranges,
    counts: [Vec<T>; 3],
}

impl<T: Element> Counts<T> {
    fn new(axes: [Axis; 3], inputs: Ranges) -> Self {
        // What no window holds is 0, and stays so.
        let float = |count: u32| T::from_f64(count.max(1).into());
        let counts =
            from_fn(|axis| axes[axis].coverage(&inputs[axis]).into_iter().map(float).collect());
        Self { inputs, counts }
    }

    /// `row` holds every `step`th entry from `first` on.
    #[inline(always)]
    fn divide(&self, row: &mut [T], first: [usize; 3], step: usize) {
        let [z, y, x]: [&[T]; 3] =
            from_fn(|axis| &self.counts[axis][first[axis] - self.inputs[axis].start..]);
        let outer = z[0] * y[0];
        let divide = |(value, &count): (&mut T, &T)| *value = *value / (outer * count);
        match step {
            1 => row.iter_mut().zip(x).for_each(divide),
            _ => row.iter_mut().zip(x.iter().step_by(step)).for_each(divide),
        }
    }
}
