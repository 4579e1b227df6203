//! Unfold and fold: gather each window's rows, or add them into place.

use burn::prelude::*;
use convkit_geometry::columns::{ColumnsGeometry, Fold, Unfold};
use convkit_geometry::operator::{Input, Output};

use super::kernel::{Floats, Kernel};
use super::windows::Windows;
use crate::tensors::{divide_rows, flatten};

impl Kernel for Unfold {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let geometry = &self.geometry;
        let windows = windows(geometry);
        let rows = averaged(geometry, windows.rows(input));
        Output { output: flatten(windows.unfold(&rows, 0..geometry.positions()).transpose()) }
    }
}

impl Kernel for Fold {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let geometry = &self.geometry;
        let windows = windows(geometry);
        let positions = geometry.positions();
        let blank = windows.zero_rows(&input);
        let columns = input.reshape([geometry.planes(), geometry.taps() * positions]).transpose();
        let rows = windows.fold(blank, 0..positions, flatten(columns)).total();
        Output { output: windows.image(averaged(geometry, rows)) }
    }
}

/// Every plane is a channel of one image.
fn windows(geometry: &ColumnsGeometry) -> Windows {
    Windows { batch: 1, channels: geometry.planes(), axes: geometry.axes(), origin: [0; 3] }
}

/// Divides each row by the number of windows that cover it, if the operator averages.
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
