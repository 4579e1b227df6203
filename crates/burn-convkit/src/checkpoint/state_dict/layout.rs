//! The shapes and the orders of axes that other libraries give to parameters.

use burn::prelude::*;

use crate::checkpoint::contents::Slot;
use crate::checkpoint::error::LoadErrorKind;
use crate::checkpoint::origin::Origin;
use crate::checkpoint::storage::Storage;
use crate::nn::sparse_conv::Kernel;

/// How one library stores one of the module's tensors.
pub(super) struct Layout {
    /// The shapes that it may have, the usual one first.
    shapes: Vec<Vec<usize>>,
    /// The saved axes, from the module's slowest to its fastest. None if the order is the same.
    axes: Option<Vec<usize>>,
}

impl Layout {
    pub fn of(slot: &Slot, origin: Origin) -> Self {
        let own = slot.shape.clone();
        match (origin, &slot.storage, slot.shape.as_slice()) {
            (Origin::Burn, ..) => Self::in_order(vec![own]),
            (_, Storage::LinearWeight, &[inputs, outputs]) => {
                Self { shapes: vec![vec![outputs, inputs]], axes: Some(vec![1, 0]) }
            }
            (Origin::MinkowskiEngine, Storage::SparseBias, &[outputs]) => {
                Self::in_order(vec![vec![1, outputs], own])
            }
            (Origin::MinkowskiEngine, Storage::SparseWeight(_), &[1, inputs, outputs]) => {
                Self::in_order(vec![vec![inputs, outputs], own])
            }
            (Origin::Spconv, Storage::SparseWeight(kernel), &[_, inputs, outputs]) => {
                Self::of_spconv(kernel, inputs, outputs)
            }
            _ => Self::in_order(vec![own]),
        }
    }

    fn in_order(shapes: Vec<Vec<usize>>) -> Self {
        Self { shapes, axes: None }
    }

    /// spconv's `[outputs, kernel.., inputs]` has the kernel's last axis fastest; ours, its first.
    fn of_spconv(kernel: &Kernel, inputs: usize, outputs: usize) -> Self {
        let shapes = vec![[&[outputs], kernel.size.as_slice(), &[inputs]].concat()];
        if kernel.is_pointwise {
            // spconv multiplies by such a layer's buffer as it lies, whatever its shape says.
            return Self::in_order(shapes);
        }
        let rank = kernel.size.len();
        Self { shapes, axes: Some((1..=rank).rev().chain([rank + 1, 0]).collect()) }
    }

    pub fn check(&self, saved: &[usize]) -> Result<(), LoadErrorKind> {
        if self.shapes.iter().any(|shape| shape == saved) {
            return Ok(());
        }
        Err(LoadErrorKind::WrongShape { saved: saved.to_vec(), needed: self.shapes[0].clone() })
    }

    /// Gives checked data the module's order and `shape`.
    pub fn rearrange(&self, data: TensorData, shape: &[usize]) -> TensorData {
        let dtype = data.dtype;
        match &self.axes {
            Some(axes) => TensorData::from_bytes_vec(permuted(&data, axes), shape.to_vec(), dtype),
            None => TensorData::from_bytes(data.into_bytes(), shape.to_vec(), dtype),
        }
    }
}

fn permuted(data: &TensorData, axes: &[usize]) -> Vec<u8> {
    let shape = data.shape.as_slice();
    let entry_len = data.dtype.size();
    let mut starts = vec![0];
    for &axis in axes {
        let stride = entry_len * shape[axis + 1..].iter().product::<usize>();
        let along_axis = |start: usize| (0..shape[axis]).map(move |index| start + index * stride);
        starts = starts.into_iter().flat_map(along_axis).collect();
    }
    let saved = data.as_bytes();
    let mut bytes = Vec::with_capacity(saved.len());
    for start in starts {
        bytes.extend_from_slice(&saved[start..start + entry_len]);
    }
    bytes
}
