//! Dense pooling: unfold a few windows at a time, and pick a winner in each.

use burn::prelude::*;
use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::{Input, Output};
use convkit_geometry::pool::{GradAndIndices, MaxPool, MaxPoolGrad, NO_TAP, Pooled};

use super::kernel::{Floats, Indices, Kernel};
use super::windows::Windows;
use crate::tensors::{flatten, indices, reshape, zeros};

impl Kernel for MaxPool {
    fn compute<B: Backend>(
        &self,
        Input { input }: Input<Floats<B>>,
    ) -> Pooled<Floats<B>, Indices<B>> {
        let planes = self.geometry.planes();
        let windows = windows(&self.geometry, planes);
        let one_plane = self::windows(&self.geometry, 1);
        let ones = one_plane.rows(zeros([self.geometry.volume()], &input) + 1.0);
        let rows = windows.rows(input);
        let mut outputs = Vec::new();
        let mut taps = Vec::new();
        for chunk in windows.chunks(planes) {
            let shape = [windows.taps(), chunk.len(), planes];
            let inside = reshape(one_plane.unfold(&ones, chunk.clone()), [shape[0], shape[1], 1]);
            let is_padding = inside.expand(shape).equal_elem(0.0);
            let entries = reshape(windows.unfold(&rows, chunk), shape);
            let entries = entries.mask_fill(is_padding.clone(), f32::NEG_INFINITY);
            let ranks = ranks(entries.clone().detach()).mask_fill(is_padding, 0.0);
            let winners = ranks.clone().argmax(0);
            outputs.push(entries.gather(0, winners.clone()));
            taps.push(winners.mask_fill(ranks.max_dim(0).equal_elem(0.0), NO_TAP));
        }
        let len = planes * self.geometry.positions();
        Pooled {
            output: flatten(Tensor::cat(outputs, 1).swap_dims(1, 2)),
            indices: self
                .keeps_indices
                .then(|| Tensor::cat(taps, 1).swap_dims(1, 2).reshape([len])),
        }
    }
}

impl Kernel for MaxPoolGrad {
    fn compute<B: Backend>(
        &self,
        inputs: GradAndIndices<Floats<B>, Indices<B>>,
    ) -> Output<Floats<B>> {
        let planes = self.geometry.planes();
        let windows = windows(&self.geometry, planes);
        let by_plane = [1, planes, self.geometry.positions()];
        let taps = indices::<B>(0..windows.taps(), &inputs.grad.device());
        let taps = taps.reshape([windows.taps(), 1, 1]);
        let mut rows = windows.zero_rows(&inputs.grad);
        let grad = inputs.grad.reshape(by_plane).swap_dims(1, 2);
        let winners = inputs.indices.reshape(by_plane).swap_dims(1, 2);
        for chunk in windows.chunks(planes) {
            let shape = [windows.taps(), chunk.len(), planes];
            let winners = winners.clone().narrow(1, chunk.start, chunk.len()).expand(shape);
            let grad = grad.clone().narrow(1, chunk.start, chunk.len()).expand(shape);
            let columns = grad.mask_fill(winners.not_equal(taps.clone().expand(shape)), 0.0);
            rows = windows.fold(rows, chunk, flatten(columns));
        }
        Output { output: windows.image(rows.total()) }
    }
}

/// Each of the `planes` is a channel of one image.
fn windows(geometry: &SlidingWindows, planes: usize) -> Windows {
    Windows { batch: 1, channels: planes, axes: geometry.axes(), origin: [0; 3] }
}

/// Distinct positive numbers for the `[taps, windows, planes]` entries, the highest for each winner.
///
/// Backends differ in what their maximum does with ties and with NaN, so it is given neither.
fn ranks<B: Backend>(entries: Tensor<B, 3>) -> Tensor<B, 3> {
    let shape = entries.dims();
    let taps = shape[0];
    let by_tap = |rank: &dyn Fn(usize) -> usize| {
        let ranks = (0..taps).map(|tap| rank(tap) as f64).collect();
        let ranks = TensorData::new(ranks, [taps, 1, 1]);
        Tensor::<B, 3>::from_data(ranks, (&entries.device(), entries.dtype())).expand(shape)
    };
    let is_nan = entries.clone().is_nan();
    let numbers = entries.clone().mask_fill(is_nan.clone(), 0.0);
    let is_largest = numbers.clone().equal(numbers.max_dim(0).expand(shape));
    by_tap(&|tap| taps - tap)
        .mask_where(is_largest, by_tap(&|tap| 2 * taps - tap))
        .mask_where(is_nan, by_tap(&|tap| 2 * taps + 1 + tap))
}
