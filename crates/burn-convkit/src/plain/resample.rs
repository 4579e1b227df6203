//! Average pools, resizing and padding: gather each target's terms along one axis after another.

use burn::prelude::*;
use convkit_geometry::operator::{Input, Output};
use convkit_geometry::resample::{Resample, Table};

use super::kernel::{Floats, Kernel};
use super::long_sums::sum_middle;
use crate::tensors::{flatten, indices, reshape, zeros};

impl Kernel for Resample {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let sources = self.sources();
        let mut outer = self.geometry.planes();
        let mut values = input;
        for (axis, table) in self.tables().iter().enumerate() {
            if !self.geometry.lines()[axis].is_identity() {
                let inner = sources[axis + 1..].iter().product();
                values = resample_middle(values.reshape([outer, sources[axis], inner]), table);
            }
            outer *= table.targets();
        }
        Output { output: values }
    }
}

/// From `[outer, sources, inner]` to `[outer, targets, inner]`.
fn resample_middle<B: Backend>(values: Tensor<B, 3>, table: &Table) -> Floats<B> {
    let [outer, sources, inner] = values.dims();
    let targets = table.targets();
    let most = (0..targets).map(|target| table.terms(target).count()).fold(1, usize::max);
    // Shorter sums are filled up from an extra row of zeros. A weight of 0 would spread a NaN.
    let filled = |target| table.terms(target).chain(std::iter::repeat((sources, 0.0))).take(most);
    let (rows, weights): (Vec<usize>, Vec<f64>) = (0..targets).flat_map(filled).unzip();

    let device = values.device();
    let weights = TensorData::new(weights, [1, targets * most, 1]);
    let weights = Tensor::<B, 3>::from_data(weights, (&device, values.dtype()));
    let spare_row = zeros([outer, 1, inner], &values);
    let terms =
        Tensor::cat(vec![values, spare_row], 1).select(1, indices(rows.into_iter(), &device));
    flatten(sum_middle(reshape(terms * weights, [outer * targets, most, inner])))
}
