//! Unfold and fold workloads.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::{module, ops::UnfoldOptions as BurnOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, FoldOptions, UnfoldOptions};
use serde::Deserialize;

use crate::operator::{array, bytes, operator, random};
use crate::timing::{Operator, Pass, Subject, Work};

#[derive(Deserialize)]
pub struct Columns {
    image: Vec<usize>,
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
}

impl Columns {
    pub fn subject<B: ConvkitBackend>(&self, fold: bool, device: &B::Device) -> Result<Subject> {
        match self.kernel.len() {
            1 => self.with_axes::<B, 3, 1>(fold, device),
            2 => {
                let burn = (!fold).then(|| self.by_unfold4d::<B>(device)).transpose()?;
                Ok(Subject { burn, ..self.with_axes::<B, 4, 2>(fold, device)? })
            }
            3 => self.with_axes::<B, 5, 3>(fold, device),
            axes => bail!("the kernel has {axes} axes; it must have 1 to 3"),
        }
    }

    fn options<const N: usize>(&self) -> Result<[[usize; N]; 3]> {
        Ok([
            array("kernel", &self.kernel)?,
            array("stride", &self.stride)?,
            array("padding", &self.padding)?,
        ])
    }

    fn tensors<B: Backend, const D: usize, const N: usize>(
        &self,
        device: &B::Device,
    ) -> Result<(Tensor<B, D>, Tensor<B, 3>)> {
        let ([kernel, stride, padding], image) =
            (self.options::<N>()?, array("image", &self.image)?);
        let columns = UnfoldOptions::new(kernel)
            .with_stride(stride)
            .with_padding(padding)
            .output_shape(image)?;
        Ok((random(image, device), random(columns, device)))
    }

    fn with_axes<B: ConvkitBackend, const D: usize, const N: usize>(
        &self,
        fold: bool,
        device: &B::Device,
    ) -> Result<Subject> {
        let ([kernel, stride, padding], (image, columns)) =
            (self.options::<N>()?, self.tensors::<B, D, N>(device)?);
        let work = Work::Bytes(bytes([&image.dims(), &columns.dims()]));
        let ours = if fold {
            let options = FoldOptions::new(array("size", &self.image[2..])?, kernel)
                .with_stride(stride)
                .with_padding(padding);
            operator!([columns], image, move |[x]| ops::fold(x, options))
        } else {
            let options = UnfoldOptions::new(kernel).with_stride(stride).with_padding(padding);
            operator!([image], columns, move |[x]| ops::unfold(x, options))
        };
        Ok(Subject { passes: &[Pass::Forward, Pass::Train], ours, burn: None, work })
    }

    fn by_unfold4d<B: Backend>(&self, device: &B::Device) -> Result<Operator> {
        let ([kernel, stride, padding], (image, columns)) =
            (self.options::<2>()?, self.tensors::<B, 4, 2>(device)?);
        Ok(operator!([image], columns, move |[x]| module::unfold4d(
            x,
            kernel,
            BurnOptions::new(stride, padding, [1; 2])
        )))
    }
}
