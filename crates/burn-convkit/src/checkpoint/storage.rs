//! Which of a module's tensors other libraries store differently.

use burn::module::Param;
use burn::prelude::*;

use super::place::Place;
use crate::nn::sparse_conv::{Kernel, is_sparse_conv, visited_kernel};

/// What a tensor is, as far as libraries differ in how they store it.
pub(super) enum Storage {
    Plain,
    /// `[inputs, outputs]`.
    LinearWeight,
    /// `[taps, inputs, outputs]`.
    SparseWeight(Kernel),
    /// `[outputs]`.
    SparseBias,
}

impl Storage {
    /// Of the parameter that is being visited.
    pub fn of<B: Backend, const D: usize>(param: &Param<Tensor<B, D>>, place: &Place) -> Self {
        let Some(field) = place.0.last() else { return Self::Plain };
        match (field.container.as_str(), field.name.as_str(), D) {
            ("Struct:Linear", "weight", 2) if !is_saved_transposed(param) => Self::LinearWeight,
            (layer, "weight", 3) if is_sparse_conv(layer) => Self::SparseWeight(visited_kernel()),
            (layer, "bias", 1) if is_sparse_conv(layer) => Self::SparseBias,
            _ => Self::Plain,
        }
    }
}

/// A `Linear` of the column layout is saved as PyTorch's is. Only its mapper knows the layout.
fn is_saved_transposed<B: Backend, const D: usize>(weight: &Param<Tensor<B, D>>) -> bool {
    let shape = weight.shape();
    let size = shape[0];
    if size != shape[1] || size < 2 || !weight.dtype().is_float() {
        return weight.transform_for_save().shape() != shape;
    }
    // A square's shape tells nothing, so see where a first column of ones ends up.
    let mut row = vec![0f32; size];
    row[0] = 1.0;
    let options = (&weight.device(), weight.dtype());
    let probe = Tensor::<B, 1>::from_data(TensorData::new(row, [size]), options).expand(shape);
    let saved = weight.clone().map(|_| probe).transform_for_save().val();
    saved.slice_dim(0, 0..1).into_data().iter::<f32>().all(|value| value == 1.0)
}
