//! Which windows read which entries of a block.

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::Axis;

use crate::simd::Simd;

/// A range of each spatial axis.
pub(crate) type Ranges = [Range<usize>; 3];

#[inline(always)]
fn offset(lens: [usize; 3], [z, y, x]: [usize; 3]) -> usize {
    (z * lens[1] + y) * lens[2] + x
}

/// Given a block of windows and a block of inputs, the windows in which each tap reads one of those inputs.
pub(crate) struct Reading {
    axes: [Axis; 3],
    windows: [Vec<Range<usize>>; 3],
}

impl Reading {
    pub(crate) fn new(axes: [Axis; 3], inputs: &Ranges, windows: &Ranges) -> Self {
        let of_tap = |axis: usize, tap| {
            let all = axes[axis].outputs_reading(tap, &inputs[axis]);
            all.start.max(windows[axis].start)..all.end.min(windows[axis].end)
        };
        Self {
            axes,
            windows: from_fn(|axis| (0..axes[axis].kernel).map(|tap| of_tap(axis, tap)).collect()),
        }
    }

    /// The block of the inputs that `windows` span.
    pub(crate) fn inputs(&self, windows: &Ranges) -> Ranges {
        from_fn(|i| {
            let axis = self.axes[i];
            let Range { start, end } = windows[i].clone();
            let first = (start * axis.stride).saturating_sub(axis.pad_before);
            first.min(axis.input)..axis.inputs_read(end).min(axis.input)
        })
    }

    /// Whether `tap` and the next three read blocks that do not overlap, in the same windows.
    pub(crate) fn moves_four<S: Simd>(&self, [_, _, x]: [usize; 3]) -> bool {
        let axis = self.axes[2];
        let windows = &self.windows[2];
        axis.dilation == 1
            && axis.stride >= 4
            && windows[x].len() >= S::LANES
            && windows.get(x + 3) == Some(&windows[x])
    }

    /// Whether `tap` reads no padding in any of `windows`.
    pub(crate) fn fills(&self, tap: [usize; 3], windows: &Ranges) -> bool {
        (0..3).all(|axis| self.windows[axis][tap[axis]] == windows[axis])
    }

    /// Calls `visit(number, tap)` in the order of the columns' rows. It returns how many it moved.
    #[inline(always)]
    pub(crate) fn for_each_tap(&self, mut visit: impl FnMut(usize, [usize; 3]) -> usize) {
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

    pub(crate) fn stride(&self) -> usize {
        self.axes[2].stride
    }

    /// Calls `visit`, with the instruction set enabled, for each row of windows in which
    /// `tap` reads an input.
    #[inline(always)]
    pub(crate) fn for_each_row<S: Simd>(
        &self,
        simd: S,
        tap: [usize; 3],
        mut visit: impl FnMut(Row),
    ) {
        let [zs, ys, xs]: Ranges = from_fn(|axis| self.windows[axis][tap[axis]].clone());
        let axes = self.axes;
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
pub(crate) struct Row {
    pub window: usize,
    pub input: usize,
    pub coordinates: [usize; 3],
    pub len: usize,
}
