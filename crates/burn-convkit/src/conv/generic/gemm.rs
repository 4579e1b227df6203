//! The three passes as matrix products with the unfolded input.

use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::columns::windows::Windows;
use crate::flat::{flatten, reshape};
use crate::long_sums::{matmul, sum_all};

/// Operands and result are flat.
pub(super) fn run<B: Backend>(
    geometry: &ConvGeometry,
    pass: Pass,
    [a, b]: [Tensor<B, 1>; 2],
) -> Tensor<B, 1> {
    let batch = geometry.batch();
    let groups = geometry.groups();
    let taps = geometry.taps();
    let inputs = geometry.group_inputs();
    let outputs = geometry.group_outputs();
    let positions = geometry.output_volume();
    let windows =
        Windows { batch, channels: groups * inputs, axes: geometry.axes(), origin: [0; 3] };
    let chunks = windows.chunks(windows.channels);

    // Each of these has one matrix for each group.
    let weights = |weight: Tensor<B, 1>| weight.reshape([groups, outputs, inputs * taps]);
    let grads = |grad: Tensor<B, 1>| {
        reshape(
            grad.reshape([batch, groups * outputs, positions]).swap_dims(0, 1),
            [groups, outputs, batch * positions],
        )
    };
    let columns = |rows: &Tensor<B, 2>, chunk: Range<usize>| {
        let columns =
            reshape(windows.unfold(rows, chunk.clone()), [taps * chunk.len(), windows.channels]);
        reshape(columns.transpose(), [groups, inputs * taps, chunk.len()])
    };

    match pass {
        Pass::Forward => {
            let rows = windows.rows(a);
            let weights = weights(b);
            let output = Tensor::cat(
                chunks.map(|chunk| matmul(weights.clone(), columns(&rows, chunk))).collect(),
                2,
            );
            flatten(reshape(output, [groups * outputs, batch, positions]).swap_dims(0, 1))
        }
        Pass::InputGrad => {
            let zeros = windows.zero_rows(&a);
            let grads = grads(a);
            let weights = weights(b).transpose();
            let rows = chunks.fold(zeros, |rows, chunk| {
                let columns =
                    matmul(weights.clone(), grads.clone().narrow(2, chunk.start, chunk.len()));
                let columns = reshape(columns, [windows.channels, taps * chunk.len()]).transpose();
                windows.fold(rows, chunk, flatten(columns))
            });
            windows.image(rows.total())
        }
        Pass::WeightGrad => {
            let rows = windows.rows(a);
            let grads = grads(b);
            let parts = chunks.map(|chunk| {
                let grads = grads.clone().narrow(2, chunk.start, chunk.len());
                matmul(grads, columns(&rows, chunk).transpose())
            });
            flatten(sum_all(parts))
        }
    }
}
