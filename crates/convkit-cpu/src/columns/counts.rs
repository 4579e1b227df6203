//! The divisors of an averaging fold.

use std::array::from_fn;

use convkit_geometry::Axis;

use crate::float::Float;
use crate::windows::Ranges;

/// How many windows cover each entry of a block: the product of one count for each axis.
pub(super) struct Counts<T> {
    inputs: Ranges,
    counts: [Vec<T>; 3],
}

impl<T: Float> Counts<T> {
    pub(super) fn new(axes: [Axis; 3], inputs: Ranges) -> Self {
        // What no window covers is 0, and stays so.
        let float = |count: u32| T::from_f64(count.max(1).into());
        let counts =
            from_fn(|axis| axes[axis].coverage(&inputs[axis]).into_iter().map(float).collect());
        Self { inputs, counts }
    }

    /// The most that it holds for a block whose sides add up to `sides`.
    pub(super) fn bytes(sides: usize) -> usize {
        sides * (size_of::<T>() + size_of::<u32>())
    }

    pub(super) fn divide_block(&self, values: &mut [T]) {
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
