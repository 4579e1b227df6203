//! Which windows read which entries of a box.

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::Axis;

use crate::Element;
use crate::simd::Simd;

/// A range of each spatial axis.
pub(super) type Ranges = [Range<usize>; 3];

#[inline(always)]
fn offset(lens: [usize; 3], [z, y, x]: [usize; 3]) -> usize {
    (z * lens[1] + y) * lens[2] + x
}

pub(super) fn volume(ranges: &Ranges) -> usize {
    ranges.iter().map(Range::len).product()
}

/// For each tap of each axis, those of some windows in which it reads one of some inputs.
pub(super) struct Reading {
    axes: [Axis; 3],
    windows: [Vec<Range<usize>>; 3],
}

impl Reading {
    pub(super) fn new(axes: [Axis; 3], inputs: &Ranges, windows: &Ranges) -> Self {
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
    pub(super) fn inputs(&self, windows: &Ranges) -> Ranges {
        from_fn(|i| {
            let axis = self.axes[i];
            let Range { start, end } = windows[i].clone();
            let first = (start * axis.stride).saturating_sub(axis.pad_before);
            first.min(axis.input)..axis.inputs_read(end).min(axis.input)
        })
    }

    /// Whether `tap` and the next three read blocks that do not overlap, in the same windows.
    pub(super) fn moves_four<S: Simd>(&self, [_, _, x]: [usize; 3]) -> bool {
        let axis = self.axes[2];
        let windows = &self.windows[2];
        axis.dilation == 1
            && axis.stride >= 4
            && windows[x].len() >= S::LANES
            && windows.get(x + 3) == Some(&windows[x])
    }

    /// Whether `tap` reads no padding in any of `windows`.
    pub(super) fn fills(&self, tap: [usize; 3], windows: &Ranges) -> bool {
        (0..3).all(|axis| self.windows[axis][tap[axis]] == windows[axis])
    }

    /// Calls `visit(number, tap)` in the order of the columns' rows. It returns how many it moved.
    #[inline(always)]
    pub(super) fn for_each_tap(&self, mut visit: impl FnMut(usize, [usize; 3]) -> usize) {
        let kernel = self.axes.map(|axis| axis.kernel);
        for z in 0..kernel[0] {
            for y in 0..kernel[1] {
                let mut x = 0;
                while x < kernel[2] {
                    x += visit(offset(kernel, [z, y, x]), [z, y, x]);
                }
            }
        }
    }

    pub(super) fn stride(&self) -> usize {
        self.axes[2].stride
    }

    /// Where a box of windows starts among all.
    pub(super) fn first_window(&self, windows: &Ranges) -> usize {
        offset(self.axes.map(|axis| axis.output), windows.each_ref().map(|range| range.start))
    }

    /// Where a box of inputs starts in a plane.
    pub(super) fn first_input(&self, inputs: &Ranges) -> usize {
        offset(self.axes.map(|axis| axis.input), inputs.each_ref().map(|range| range.start))
    }

    /// Calls `visit`, with the instruction set enabled, for each row of windows that `tap` is inside in.
    #[inline(always)]
    pub(super) fn for_each_row<S: Simd>(
        &self,
        simd: S,
        tap: [usize; 3],
        mut visit: impl FnMut(Row),
    ) {
        let ([zs, ys, xs], axes): (Ranges, _) =
            (from_fn(|axis| self.windows[axis][tap[axis]].clone()), self.axes);
        if xs.is_empty() {
            return;
        }
        let lens = axes.map(|axis| axis.output);
        let size = axes.map(|axis| axis.input);
        let x = axes[2].input_at(tap[2], xs.start);
        simd.vectorize(
            #[inline(always)]
            move || {
                for z in zs {
                    for y in ys.clone() {
                        let coordinates =
                            [axes[0].input_at(tap[0], z), axes[1].input_at(tap[1], y), x];
                        visit(Row {
                            window: offset(lens, [z, y, xs.start]),
                            input: offset(size, coordinates),
                            coordinates,
                            len: xs.len(),
                        });
                    }
                }
            },
        );
    }
}

/// Neighbouring windows, and what one tap reads in the first of them.
pub(super) struct Row {
    pub window: usize,
    pub input: usize,
    pub coordinates: [usize; 3],
    pub len: usize,
}

/// How many windows hold each entry of a box: the product of one count for each axis.
pub(super) struct Counts<T> {
    inputs: Ranges,
    counts: [Vec<T>; 3],
}

impl<T: Element> Counts<T> {
    pub(super) fn new(axes: [Axis; 3], inputs: Ranges) -> Self {
        // What no window holds is 0, and stays so.
        let float = |count: u32| T::from_f64(count.max(1).into());
        let counts =
            from_fn(|axis| axes[axis].coverage(&inputs[axis]).into_iter().map(float).collect());
        Self { inputs, counts }
    }

    pub(super) fn divide_box(&self, values: &mut [T]) {
        let [zs, ys, xs] = &self.inputs;
        let rows = zs.clone().flat_map(|z| ys.clone().map(move |y| [z, y, xs.start]));
        rows.zip(values.chunks_mut(xs.len())).for_each(|(first, row)| self.divide(row, first, 1));
    }

    /// `row` holds every `step`th entry from `first` on.
    #[inline(always)]
    pub(super) fn divide(&self, row: &mut [T], first: [usize; 3], step: usize) {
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
