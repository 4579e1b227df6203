//! Joining tensors, as a function.

use burn::prelude::*;
use convkit_geometry::cat::{Cat, CatInputs};

use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::empty::join_filled;
use crate::operands::{or_panic, primitive, require_alike, tensor};

/// The `parts`, one after another along `axis`, as `Tensor::cat` gives them.
///
/// Use it for skip connections on the CPU. It copies on all threads, and its gradients are dense,
/// where Burn's are strided views that the layers before it must copy again.
///
/// # Panics
///
/// If there is no part or no such axis, the parts differ along another axis or in type or device,
/// or the result is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
///
/// let [skip, upsampled] = [8, 4].map(|c| Tensor::<Flex, 4>::ones([2, c, 5, 5], &Default::default()));
/// assert_eq!(burn_convkit::ops::cat(vec![skip, upsampled], 1).dims(), [2, 12, 5, 5]);
/// ```
#[track_caller]
pub fn cat<B: ConvkitBackend, const D: usize>(
    parts: Vec<Tensor<B, D>>,
    axis: usize,
) -> Tensor<B, D> {
    joined(&Runner::kernels(), parts, axis)
}

#[track_caller]
pub(super) fn joined<B: Backend, const D: usize>(
    runner: &Runner<B>,
    parts: Vec<Tensor<B, D>>,
    axis: usize,
) -> Tensor<B, D> {
    or_panic(Cat::output_shape(&shapes(&parts), axis));
    let first = primitive(parts[0].clone());
    for (number, part) in parts.iter().enumerate().skip(1) {
        require_alike::<B>("cat", &first, &format!("part {number}"), &primitive(part.clone()));
    }
    join_filled(parts, axis, |mut parts| {
        while parts.len() > 1 {
            parts = parts.chunks(Cat::MOST_PARTS).map(|few| join_few(runner, few, axis)).collect();
        }
        parts.remove(0)
    })
}

fn join_few<B: Backend, const D: usize>(
    runner: &Runner<B>,
    parts: &[Tensor<B, D>],
    axis: usize,
) -> Tensor<B, D> {
    let inputs = CatInputs::of(parts.iter().cloned().map(primitive));
    tensor(call(runner, "cat", Cat::new(&shapes(parts), axis), inputs).output)
}

fn shapes<B: Backend, const D: usize>(parts: &[Tensor<B, D>]) -> Vec<Vec<usize>> {
    parts.iter().map(|part| part.dims().to_vec()).collect()
}
