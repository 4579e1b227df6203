//! Unfold and fold workloads.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::{module, ops::UnfoldOptions as BurnOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, FoldOptions, UnfoldOptions};
use convkit_workloads::layer::Columns;

use crate::operator::{DENSE_PASSES, Tensors, array, bytes, operator};
use crate::timing::{Operator, Subject, Work};

/// A workload checked to have `N` axes, and so an image of rank `D`.
struct Shapes<const D: usize, const N: usize> {
    image: [usize; D],
    columns: [usize; 3],
    kernel: [usize; N],
    stride: [usize; N],
    padding: [usize; N],
}

pub fn subject<B: ConvkitBackend>(
    layer: &Columns,
    fold: bool,
    device: &B::Device,
) -> Result<Subject> {
    match layer.kernel.len() {
        1 => shapes::<3, 1>(layer)?.subject::<B>(fold, device),
        2 => {
            let shapes = shapes::<4, 2>(layer)?;
            let burn = (!fold).then(|| shapes.by_unfold4d::<B>(device));
            Ok(Subject { burn, ..shapes.subject::<B>(fold, device)? })
        }
        3 => shapes::<5, 3>(layer)?.subject::<B>(fold, device),
        axes => bail!("the kernel has {axes} axes; it must have 1 to 3"),
    }
}

fn shapes<const D: usize, const N: usize>(layer: &Columns) -> Result<Shapes<D, N>> {
    let image = array("image", &layer.image)?;
    let kernel = array("kernel", &layer.kernel)?;
    let stride = array("stride", &layer.stride)?;
    let padding = array("padding", &layer.padding)?;
    let options = UnfoldOptions::new(kernel).with_stride(stride).with_padding(padding);
    Ok(Shapes { image, columns: options.output_shape(image)?, kernel, stride, padding })
}

impl<const D: usize, const N: usize> Shapes<D, N> {
    fn subject<B: ConvkitBackend>(&self, fold: bool, device: &B::Device) -> Result<Subject> {
        let &Self { image, columns, kernel, stride, padding } = self;
        let ours = if fold {
            let options = FoldOptions::new(array("size", &image[2..])?, kernel)
                .with_stride(stride)
                .with_padding(padding);
            let tensors = Tensors::<B, _, _, _>::random([columns], None, image, device);
            operator!(tensors, move |[x], _| ops::fold(x, options))
        } else {
            let options = UnfoldOptions::new(kernel).with_stride(stride).with_padding(padding);
            let tensors = Tensors::<B, _, _, _>::random([image], None, columns, device);
            operator!(tensors, move |[x], _| ops::unfold(x, options))
        };
        let work = Work::Bytes(bytes([&image, &columns]));
        Ok(Subject { passes: DENSE_PASSES, ours, burn: None, work })
    }
}

impl Shapes<4, 2> {
    fn by_unfold4d<B: Backend>(&self, device: &B::Device) -> Operator {
        let &Self { image, columns, kernel, stride, padding } = self;
        let tensors = Tensors::<B, _, _, _>::random([image], None, columns, device);
        operator!(tensors, move |[x], _| {
            module::unfold4d(x, kernel, BurnOptions::new(stride, padding, [1; 2]))
        })
    }
}
