//! The three passes by Winograd's algorithm: tiles are windows, and each transform is a matmul.

use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, TiledImage, Tiling, Transform};

use crate::columns::windows::Windows;
use crate::flat::{flatten, reshape};
use crate::long_sums::{matmul, sum_all};

/// Operands and result are flat.
pub(super) fn run<B: Backend>(
    geometry: &ConvGeometry,
    tiles: [Tile; 3],
    pass: Pass,
    [a, b]: [Tensor<B, 1>; 2],
) -> Tensor<B, 1> {
    let tiling = Tiling::new(geometry, tiles, pass);
    let groups = geometry.groups();
    let source = windows(&tiling, &tiling.source, groups);
    let result = windows(&tiling, &tiling.result, groups);
    let chunks = source.chunks(source.channels.max(result.channels));
    let products = tiling.points() * groups;
    let taps = tiling.taps();
    let kernels = geometry.result_len(Pass::WeightGrad) / taps;

    // `[point * group, tile, channel]`.
    let expand =
        |transform: Transform, windows: &Windows, rows: &Tensor<B, 2>, chunk: Range<usize>| {
            let len = chunk.len();
            let channels = windows.channels / groups;
            let points = nested(tiles, transform, flatten(windows.unfold(rows, chunk)));
            reshape(
                points.reshape([tiling.points(), len, groups, channels]).swap_dims(1, 2),
                [products, len, channels],
            )
        };
    let rows = source.rows(a.clone());

    if pass == Pass::WeightGrad {
        let grad_rows = result.rows(b);
        let parts = chunks.map(|chunk| {
            let grads = expand(Transform::OutputGrad, &result, &grad_rows, chunk.clone());
            matmul(grads.transpose(), expand(Transform::Input, &source, &rows, chunk))
        });
        let points = flatten(sum_all(parts));
        return flatten(
            nested(tiles, Transform::WeightGrad, points).reshape([taps, kernels]).transpose(),
        );
    }

    let by_tap = b.reshape([kernels, taps]).transpose();
    let by_tap = if tiling.adjoint { by_tap.flip([0]) } else { by_tap };
    let weights = nested(tiles, Transform::Weight, flatten(by_tap)).reshape([
        products,
        geometry.group_outputs(),
        geometry.group_inputs(),
    ]);
    let weights = if tiling.adjoint { weights } else { weights.transpose() };
    let output = chunks.fold(result.zero_rows(&a), |output, chunk| {
        let sums = matmul(expand(Transform::Input, &source, &rows, chunk.clone()), weights.clone());
        let sums = reshape(sums, [tiling.points(), groups, chunk.len(), tiling.result.channels])
            .swap_dims(1, 2);
        result.fold(output, chunk, nested(tiles, Transform::Output, flatten(sums)))
    });
    result.image(output.total())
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
