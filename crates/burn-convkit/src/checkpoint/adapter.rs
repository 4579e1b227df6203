//! The names and layouts that other libraries give to parameters.

use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::DType;
use burn_store::{ModuleAdapter, PyTorchToBurnAdapter, TensorSnapshot};

use super::Origin;
use crate::nn::sparse_conv::{CONV, POINTWISE_CONV, TRANSPOSED_CONV};

#[derive(Clone)]
pub(super) struct Adapter(pub Origin);

fn is_conv(container: &str) -> bool {
    [CONV, POINTWISE_CONV, TRANSPOSED_CONV].contains(&container)
}

impl ModuleAdapter for Adapter {
    fn get_alternative_param_name(&self, name: &str, container: &str) -> Option<String> {
        let in_pytorch = PyTorchToBurnAdapter.get_alternative_param_name(name, container);
        match (self.0, container) {
            (Origin::MinkowskiEngine, _) if is_conv(container) && name == "weight" => {
                Some("kernel".into())
            }
            (Origin::MinkowskiEngine, "Struct:BatchNorm") => {
                Some(format!("bn.{}", in_pytorch.as_deref().unwrap_or(name)))
            }
            (Origin::MinkowskiEngine, "Struct:Linear") => Some(format!("linear.{name}")),
            _ => in_pytorch,
        }
    }

    fn adapt(&self, saved: &TensorSnapshot) -> TensorSnapshot {
        let Some(container) = saved.module_type().filter(|container| is_conv(container)) else {
            return PyTorchToBurnAdapter.adapt(saved);
        };
        match (self.0, saved.shape.as_slice()) {
            (Origin::MinkowskiEngine, &[1, outputs]) if saved.full_path().ends_with("bias") => {
                rearranged(saved, vec![outputs], None)
            }
            (Origin::MinkowskiEngine, &[inputs, outputs]) => {
                rearranged(saved, vec![1, inputs, outputs], None)
            }
            (Origin::Spconv, &[outputs, ref kernel @ .., inputs]) if !kernel.is_empty() => {
                // spconv multiplies by this layer's buffer as it lies, whatever its shape says.
                let order =
                    (container != POINTWISE_CONV).then(|| reversed_axes(outputs, kernel, inputs));
                rearranged(saved, vec![kernel.iter().product(), inputs, outputs], order)
            }
            _ => saved.clone(),
        }
    }

    fn clone_box(&self) -> Box<dyn ModuleAdapter> {
        Box::new(self.clone())
    }
}

/// Where `[outputs, kernel.., inputs]` keeps each entry of `[reversed kernel.., inputs, outputs]`.
fn reversed_axes(outputs: usize, kernel: &[usize], inputs: usize) -> Vec<usize> {
    let taps: usize = kernel.iter().product();
    let saved_tap = |tap: usize| {
        kernel
            .iter()
            .fold((0, tap), |(saved, rest), &size| (saved * size + rest % size, rest / size))
            .0
    };
    let saved = |at: usize| {
        (at % outputs * taps + saved_tap(at / outputs / inputs)) * inputs + at / outputs % inputs
    };
    (0..taps * inputs * outputs).map(saved).collect()
}

/// With a new shape, and its entries taken in `order` if given.
fn rearranged(
    saved: &TensorSnapshot,
    shape: Vec<usize>,
    order: Option<Vec<usize>>,
) -> TensorSnapshot {
    transformed(saved, saved.dtype, shape.clone().into(), move |data| {
        let size = data.dtype.size();
        let in_order = |order: &Vec<usize>| {
            order.iter().flat_map(|&at| &data.bytes[at * size..][..size]).copied().collect()
        };
        TensorData::from_bytes_vec(
            order.as_ref().map_or_else(|| data.bytes.to_vec(), in_order),
            shape.clone(),
            data.dtype,
        )
    })
}

/// Applies `transform`, which gives this type and shape, when the tensor is read.
pub(super) fn transformed(
    saved: &TensorSnapshot,
    dtype: DType,
    shape: Shape,
    transform: impl Fn(TensorData) -> TensorData + 'static,
) -> TensorSnapshot {
    let read = saved.clone_data_fn();
    let [path, containers] =
        [&saved.path_stack, &saved.container_stack].map(|stack| stack.clone().unwrap_or_default());
    TensorSnapshot::from_closure(
        Rc::new(move || read().map(&transform)),
        dtype,
        shape,
        path,
        containers,
        saved.tensor_id.unwrap_or_default(),
    )
}
