//! Unfold and fold in plain, differentiable tensor operations: select, or add into place.

use burn::prelude::*;
use convkit_geometry::columns::ColumnsGeometry;

use super::functions::{fold_call, unfold_call};
use super::options::{FoldOptions, UnfoldOptions};
use super::windows::Windows;
use crate::flat::{divide_rows, flatten};
use crate::operands::tensor;

/// As [`ops::unfold`](crate::ops::unfold).
#[track_caller]
pub fn unfold<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: UnfoldOptions<N>,
) -> Tensor<B, 3> {
    tensor(unfold_call(input, &options.request()).generic())
}

/// As [`ops::fold`](crate::ops::fold).
#[track_caller]
pub fn fold<B: Backend, const C: usize, const D: usize, const N: usize>(
    input: Tensor<B, C>,
    options: FoldOptions<N>,
) -> Tensor<B, D> {
    tensor(fold_call(input, &options.request(), D).generic())
}

pub(crate) fn to_columns<B: Backend>(
    geometry: &ColumnsGeometry,
    image: Tensor<B, 1>,
) -> Tensor<B, 1> {
    let windows = windows(geometry);
    let rows = averaged(geometry, windows.rows(image));
    flatten(windows.unfold(&rows, 0..geometry.positions()).transpose())
}

pub(crate) fn to_image<B: Backend>(
    geometry: &ColumnsGeometry,
    columns: Tensor<B, 1>,
) -> Tensor<B, 1> {
    let windows = windows(geometry);
    let positions = geometry.positions();
    let blank = windows.zero_rows(&columns);
    let columns =
        flatten(columns.reshape([geometry.planes(), geometry.taps() * positions]).transpose());
    windows.image(averaged(geometry, windows.fold(blank, 0..positions, columns).total()))
}

/// Every plane is a channel of one image.
fn windows(geometry: &ColumnsGeometry) -> Windows {
    Windows { batch: 1, channels: geometry.planes(), axes: geometry.axes(), origin: [0; 3] }
}

fn averaged<B: Backend>(geometry: &ColumnsGeometry, rows: Tensor<B, 2>) -> Tensor<B, 2> {
    if !geometry.averaged() {
        return rows;
    }
    let counts = geometry.axes().iter().fold(vec![1], |outer, axis| {
        let own = axis.coverage(&(0..axis.input));
        outer.iter().flat_map(|outer| own.iter().map(move |&own| outer * own as usize)).collect()
    });
    // The last row is the padding's.
    divide_rows(rows, counts.into_iter().chain([1]))
}
