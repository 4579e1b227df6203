//! Unfold and fold workloads.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::{module, ops::UnfoldOptions as BurnOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, FoldOptions, UnfoldOptions};
use serde::Deserialize;

use crate::operator::{DENSE_PASSES, Tensors, array, bytes, operator};
use crate::timing::{Operator, Subject, Work};

#[derive(Deserialize)]
pub struct Columns {
    image: Vec<usize>,
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
}

/// A workload checked to have `N` axes, and so an image of rank `D`.
struct Shapes<const D: usize, const N: usize> {
    image: [usize; D],
    columns: [usize; 3],
    kernel: [usize; N],
    stride: [usize; N],
    padding: [usize; N],
}

impl Columns {
    pub fn subject<B: ConvkitBackend>(&self, fold: bool, device: &B::Device) -> Result<Subject> {
        match self.kernel.len() {
            1 => self.shapes::<3, 1>()?.subject::<B>(fold, device),
            2 => {
                let shapes = self.shapes::<4, 2>()?;
                let burn = (!fold).then(|| shapes.by_unfold4d::<B>(device));
                Ok(Subject { burn, ..shapes.subject::<B>(fold, device)? })
            }
            3 => self.shapes::<5, 3>()?.subject::<B>(fold, device),
            axes => bail!("the kernel has {axes} axes; it must have 1 to 3"),
        }
    }

    fn shapes<const D: usize, const N: usize>(&self) -> Result<Shapes<D, N>> {
        let image = array("image", &self.image)?;
        let kernel = array("kernel", &self.kernel)?;
        let stride = array("stride", &self.stride)?;
        let padding = array("padding", &self.padding)?;
        let options = UnfoldOptions::new(kernel).with_stride(stride).with_padding(padding);
        Ok(Shapes { image, columns: options.output_shape(image)?, kernel, stride, padding })
    }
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
