//! The three passes as matrix products with the unfolded input, one product for each group.

use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::conv::ConvGeometry;

use crate::plain::kernel::Floats;
use crate::plain::long_sums::{matmul, sum_all};
use crate::plain::windows::Windows;
use crate::tensors::{flatten, reshape};

pub(super) fn forward<B: Backend>(
    geometry: &ConvGeometry,
    input: Floats<B>,
    weight: Floats<B>,
) -> Floats<B> {
    let windows = windows(geometry);
    let rows = windows.rows(input);
    let weights = weight_matrices(geometry, weight);
    let product = |chunk| matmul(weights.clone(), column_matrices(geometry, &rows, chunk));
    let output = Tensor::cat(windows.chunks(windows.channels).map(product).collect(), 2);
    let channels = geometry.groups() * geometry.group_outputs();
    let output = reshape(output, [channels, geometry.batch(), geometry.output_volume()]);
    flatten(output.swap_dims(0, 1))
}

pub(super) fn input_grad<B: Backend>(
    geometry: &ConvGeometry,
    grad: Floats<B>,
    weight: Floats<B>,
) -> Floats<B> {
    let windows = windows(geometry);
    let mut rows = windows.zero_rows(&grad);
    let grads = grad_matrices(geometry, grad);
    let weights = weight_matrices(geometry, weight).transpose();
    for chunk in windows.chunks(windows.channels) {
        let columns = matmul(weights.clone(), grads.clone().narrow(2, chunk.start, chunk.len()));
        let columns = reshape(columns, [windows.channels, geometry.taps() * chunk.len()]);
        rows = windows.fold(rows, chunk, flatten(columns.transpose()));
    }
    windows.image(rows.total())
}

pub(super) fn weight_grad<B: Backend>(
    geometry: &ConvGeometry,
    input: Floats<B>,
    grad: Floats<B>,
) -> Floats<B> {
    let windows = windows(geometry);
    let rows = windows.rows(input);
    let grads = grad_matrices(geometry, grad);
    let parts = windows.chunks(windows.channels).map(|chunk| {
        let grads = grads.clone().narrow(2, chunk.start, chunk.len());
        matmul(grads, column_matrices(geometry, &rows, chunk).transpose())
    });
    flatten(sum_all(parts))
}

fn windows(geometry: &ConvGeometry) -> Windows {
    let channels = geometry.groups() * geometry.group_inputs();
    Windows { batch: geometry.batch(), channels, axes: geometry.axes(), origin: [0; 3] }
}

/// `[groups, outputs, inputs * taps]`.
fn weight_matrices<B: Backend>(geometry: &ConvGeometry, weight: Floats<B>) -> Tensor<B, 3> {
    let depth = geometry.group_inputs() * geometry.taps();
    weight.reshape([geometry.groups(), geometry.group_outputs(), depth])
}

/// `[groups, outputs, batch * positions]`.
fn grad_matrices<B: Backend>(geometry: &ConvGeometry, grad: Floats<B>) -> Tensor<B, 3> {
    let batch = geometry.batch();
    let groups = geometry.groups();
    let outputs = geometry.group_outputs();
    let positions = geometry.output_volume();
    let by_channel = grad.reshape([batch, groups * outputs, positions]).swap_dims(0, 1);
    reshape(by_channel, [groups, outputs, batch * positions])
}

/// `[groups, inputs * taps, windows]`, for one `chunk` of the windows.
fn column_matrices<B: Backend>(
    geometry: &ConvGeometry,
    rows: &Tensor<B, 2>,
    chunk: Range<usize>,
) -> Tensor<B, 3> {
    let windows = windows(geometry);
    let taps = geometry.taps();
    let count = chunk.len();
    let columns = reshape(windows.unfold(rows, chunk), [taps * count, windows.channels]);
    reshape(columns.transpose(), [geometry.groups(), geometry.group_inputs() * taps, count])
}
