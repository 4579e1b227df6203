//! The three passes by Winograd's algorithm: tiles are windows, and each transform is a matmul.

use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, TiledImage, Tiling, Transform};

use crate::plain::kernel::Floats;
use crate::plain::long_sums::{matmul, sum_all};
use crate::plain::windows::Windows;
use crate::tensors::{flatten, reshape};

/// The forward pass or the input's gradient, of `image`.
pub(super) fn convolve<B: Backend>(
    geometry: &ConvGeometry,
    tiles: [Tile; 3],
    pass: Pass,
    image: Floats<B>,
    weight: Floats<B>,
) -> Floats<B> {
    let tiled = Tiled::new(geometry, tiles, pass);
    let Tiled { tiling, source, result, groups, .. } = &tiled;
    let mut output = result.zero_rows(&image);
    let rows = source.rows(image);
    let weights = tiled.transformed_weight(geometry, weight);
    for chunk in tiled.chunks() {
        let inputs = tiled.transformed(Transform::Input, source, &rows, chunk.clone());
        let sums = matmul(inputs, weights.clone());
        let sums = reshape(sums, [tiling.points(), *groups, chunk.len(), tiling.result.channels]);
        let outputs = nested(tiles, Transform::Output, flatten(sums.swap_dims(1, 2)));
        output = result.fold(output, chunk, outputs);
    }
    result.image(output.total())
}

pub(super) fn weight_grad<B: Backend>(
    geometry: &ConvGeometry,
    tiles: [Tile; 3],
    input: Floats<B>,
    grad: Floats<B>,
) -> Floats<B> {
    let tiled = Tiled::new(geometry, tiles, Pass::WeightGrad);
    let input_rows = tiled.source.rows(input);
    let grad_rows = tiled.result.rows(grad);
    let parts = tiled.chunks().map(|chunk| {
        let grads =
            tiled.transformed(Transform::OutputGrad, &tiled.result, &grad_rows, chunk.clone());
        let inputs = tiled.transformed(Transform::Input, &tiled.source, &input_rows, chunk);
        matmul(grads.transpose(), inputs)
    });
    let by_tap = nested(tiles, Transform::WeightGrad, flatten(sum_all(parts)));
    flatten(by_tap.reshape([tiled.tiling.taps(), kernel_count(geometry)]).transpose())
}

/// The tiles of one pass, as windows of the image that it reads and of the one that it gives.
struct Tiled {
    tiles: [Tile; 3],
    tiling: Tiling,
    groups: usize,
    source: Windows,
    result: Windows,
}

impl Tiled {
    fn new(geometry: &ConvGeometry, tiles: [Tile; 3], pass: Pass) -> Self {
        let tiling = Tiling::new(geometry, tiles, pass);
        let groups = geometry.groups();
        let source = windows(&tiling, &tiling.source, groups);
        let result = windows(&tiling, &tiling.result, groups);
        Self { tiles, tiling, groups, source, result }
    }

    fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        self.source.chunks(self.source.channels.max(self.result.channels))
    }

    /// One `chunk` of an image's tiles, transformed: `[points * groups, tiles, channels]`.
    fn transformed<B: Backend>(
        &self,
        transform: Transform,
        windows: &Windows,
        rows: &Tensor<B, 2>,
        chunk: Range<usize>,
    ) -> Tensor<B, 3> {
        let points = self.tiling.points();
        let count = chunk.len();
        let channels = windows.channels / self.groups;
        let values = nested(self.tiles, transform, flatten(windows.unfold(rows, chunk)));
        let by_group = values.reshape([points, count, self.groups, channels]).swap_dims(1, 2);
        reshape(by_group, [points * self.groups, count, channels])
    }

    /// `[points * groups, source channels, result channels]`.
    fn transformed_weight<B: Backend>(
        &self,
        geometry: &ConvGeometry,
        weight: Floats<B>,
    ) -> Tensor<B, 3> {
        let is_adjoint = self.tiling.adjoint;
        let by_tap = weight.reshape([kernel_count(geometry), self.tiling.taps()]).transpose();
        let by_tap = if is_adjoint { by_tap.flip([0]) } else { by_tap };
        let products = self.tiling.points() * self.groups;
        let shape = [products, geometry.group_outputs(), geometry.group_inputs()];
        let matrices = nested(self.tiles, Transform::Weight, flatten(by_tap)).reshape(shape);
        if is_adjoint { matrices } else { matrices.transpose() }
    }
}

/// The number of pairs of channels that the weight joins.
fn kernel_count(geometry: &ConvGeometry) -> usize {
    geometry.groups() * geometry.group_outputs() * geometry.group_inputs()
}

fn windows(tiling: &Tiling, image: &TiledImage, groups: usize) -> Windows {
    let axes = std::array::from_fn(|axis| Axis {
        input: image.lens[axis],
        output: tiling.counts[1 + axis],
        kernel: image.window[axis],
        stride: tiling.result.window[axis],
        dilation: 1,
        pad_before: 0,
    });
    Windows {
        batch: tiling.counts[0],
        channels: groups * image.channels,
        axes,
        origin: image.origin,
    }
}

/// Applies a transform along each of the first three axes of `[depth, height, width, ..]`.
fn nested<B: Backend>(
    tiles: [Tile; 3],
    transform: Transform,
    mut values: Tensor<B, 1>,
) -> Tensor<B, 1> {
    let mut outer = 1;
    for matrix in
        tiles.into_iter().filter(|&tile| tile != Tile::One).map(|tile| tile.matrix(transform))
    {
        let entries = matrix.entries[..matrix.rows]
            .iter()
            .flat_map(|row| row[..matrix.columns].to_vec())
            .collect();
        let factors = TensorData::new::<f64, _>(entries, [1, matrix.rows, matrix.columns]);
        let factors = Tensor::<B, 3>::from_data(factors, (&values.device(), values.dtype()));
        let inner = values.dims()[0] / (outer * matrix.columns);
        values = flatten(factors.matmul(values.reshape([outer, matrix.columns, inner])));
        outer *= matrix.rows;
    }
    values
}
