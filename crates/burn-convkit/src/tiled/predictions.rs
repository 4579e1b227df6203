//! Cuts an input into batches of windows, and reads back what a network makes of them.

use std::array::from_fn;
use std::ops::Range;

use burn::prelude::*;
use burn::tensor::DType;
use convkit_geometry::tiling::{Blend, Blending, Canvas, Region, Sums, Windows};

use crate::tensors::zeros;

/// The windows of every batch item, numbered through the items in turn.
pub(super) struct Batches<B: Backend, const D: usize, const N: usize> {
    pub(super) input: Tensor<B, D>,
    pub(super) windows: Windows<N>,
    pub(super) batch_size: usize,
}

/// What the first batch shows about all results.
pub(super) struct Results<B: Backend, const N: usize> {
    pub(super) channels: usize,
    pub(super) blending: Blending<N>,
    dtype: DType,
    device: B::Device,
}

/// The result of one window, ready to be added to those of the others.
pub(super) struct Weighed<'a, const N: usize> {
    pub(super) item: usize,
    pub(super) window: Region<N>,
    pub(super) values: &'a [f64],
}

impl<B: Backend, const D: usize, const N: usize> Batches<B, D, N> {
    /// The batch that starts with the window `first`. It is empty if the input has no item.
    pub(super) fn batch(&self, first: usize) -> Tensor<B, D> {
        let numbers = self.numbers(first);
        if numbers.is_empty() {
            return zeros(
                shape::<D, N>(0, self.channels(), self.windows.window(0).size),
                &self.input,
            );
        }
        Tensor::cat(numbers.map(|number| self.window(number)).collect(), 0)
    }

    /// Calls `add` for every window in order. `first` is the result of the first batch.
    #[track_caller]
    pub(super) fn for_each(
        &self,
        first: Tensor<B, D>,
        results: &Results<B, N>,
        predict: &mut impl FnMut(Tensor<B, D>) -> Tensor<B, D>,
        mut add: impl FnMut(Weighed<N>),
    ) {
        let placed = results.blending.windows();
        let size = placed.window(0).size;
        let len = results.channels * placed.window(0).volume();
        let mut first = Some(first);
        for start in (0..self.count()).step_by(self.batch_size) {
            let numbers = self.numbers(start);
            let result = first.take().unwrap_or_else(|| predict(self.batch(start)));
            let expected = shape::<D, N>(numbers.len(), results.channels, size);
            assert!(
                result.dims() == expected,
                "tiled: the result for {} window(s) has shape {:?}; it must be {expected:?}",
                numbers.len(),
                result.dims()
            );
            let mut values: Vec<f64> = result.into_data().iter().collect();
            for (number, values) in numbers.zip(values.chunks_exact_mut(len)) {
                let window = placed.window(number % placed.count());
                results.blending.weigh(&window, values);
                add(Weighed { item: number / placed.count(), window, values });
            }
        }
    }

    fn channels(&self) -> usize {
        self.input.dims()[1]
    }

    fn count(&self) -> usize {
        self.input.dims()[0] * self.windows.count()
    }

    fn numbers(&self, first: usize) -> Range<usize> {
        first..self.count().min(first.saturating_add(self.batch_size))
    }

    /// With zeros where it lies outside the input.
    fn window(&self, number: usize) -> Tensor<B, D> {
        let item = number / self.windows.count();
        let window = self.windows.window(number % self.windows.count());
        let inside = window.shared_with(&self.windows.image());
        let ranges = |item: usize, origin: [isize; N]| -> [Range<usize>; D] {
            let start = from_fn(|axis| inside.start[axis].abs_diff(origin[axis]));
            let start = shape::<D, N>(item, 0, start);
            let size = shape::<D, N>(1, self.channels(), inside.size);
            from_fn(|axis| start[axis]..start[axis] + size[axis])
        };
        let values = self.input.clone().slice(ranges(item, [0; N]));
        if inside == window {
            return values;
        }
        let padded = zeros(shape::<D, N>(1, self.channels(), window.size), &self.input);
        padded.slice_assign(ranges(0, window.start), values)
    }
}

impl<B: Backend, const N: usize> Results<B, N> {
    #[track_caller]
    pub(super) fn like<const D: usize>(
        first: &Tensor<B, D>,
        windows: &Windows<N>,
        blend: Blend,
    ) -> Self {
        let dims = first.dims();
        assert!(
            !dims[1..].contains(&0),
            "tiled: the result for the first windows has shape {dims:?}; only its batch may be empty"
        );
        Self {
            channels: dims[1],
            blending: Blending::new(windows, from_fn(|axis| dims[2 + axis]), blend),
            dtype: first.dtype(),
            device: first.device(),
        }
    }

    // The sums are on the host, since Flex's `slice_assign` copies the whole tensor for each window.
    pub(super) fn canvas(&self, items: usize, region: Region<N>) -> Canvas<N> {
        Canvas::new(items * self.channels, region, self.dtype == DType::F64)
    }

    pub(super) fn tensor<const D: usize>(&self, items: usize, canvas: Canvas<N>) -> Tensor<B, D> {
        let shape = shape::<D, N>(items, self.channels, canvas.region.size);
        let data = match canvas.sums {
            Sums::Single(values) => TensorData::new(values, shape),
            Sums::Double(values) => TensorData::new(values, shape),
        };
        Tensor::from_data(data, (&self.device, self.dtype))
    }
}

pub(super) fn shape<const D: usize, const N: usize>(
    items: usize,
    channels: usize,
    size: [usize; N],
) -> [usize; D] {
    from_fn(|axis| match axis {
        0 => items,
        1 => channels,
        _ => size[axis - 2],
    })
}
