//! Pooling and resizing workloads.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::module;
use burn::tensor::ops::{InterpolateMode as BurnMode, InterpolateOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, AvgPoolOptions, InterpolateMode, MaxPoolOptions, ResizeOptions};
use convkit_harness::interpolate_mode_named;
use serde::Deserialize;

use crate::operator::{DENSE_PASSES, Tensors, array, bytes, operator};
use crate::timing::{Operator, Subject, Work};

#[derive(Deserialize)]
pub struct Pool {
    input: Vec<usize>,
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
}

/// Without a `mode`, it is an adaptive average pool.
#[derive(Deserialize)]
pub struct Resize {
    input: Vec<usize>,
    size: Vec<usize>,
    mode: Option<String>,
}

/// Our operator, and the tensors that it is timed on.
type Timed<B, const D: usize> = (Subject, Tensors<B, 1, D, D>);

fn subject(ours: Operator, input: &[usize], output: &[usize]) -> Subject {
    Subject { passes: DENSE_PASSES, ours, burn: None, work: Work::Bytes(bytes([input, output])) }
}

impl Pool {
    pub fn subject<B: ConvkitBackend>(&self, is_max: bool, device: &B::Device) -> Result<Subject> {
        match self.kernel.len() {
            1 => Ok(self.ours::<B, 3, 1>(is_max, device)?.0),
            2 => {
                let (subject, tensors) = self.ours::<B, 4, 2>(is_max, device)?;
                let [kernel, stride, padding] = self.windows()?;
                let burn = operator!(tensors, move |[x], _| match is_max {
                    true => module::max_pool2d(x, kernel, stride, padding, [1; 2], false),
                    false => module::avg_pool2d(x, kernel, stride, padding, true, false),
                });
                Ok(Subject { burn: Some(burn), ..subject })
            }
            3 => Ok(self.ours::<B, 5, 3>(is_max, device)?.0),
            axes => bail!("the kernel has {axes} axes; it must have 1 to 3"),
        }
    }

    fn windows<const N: usize>(&self) -> Result<[[usize; N]; 3]> {
        Ok([
            array("kernel", &self.kernel)?,
            array("stride", &self.stride)?,
            array("padding", &self.padding)?,
        ])
    }

    fn ours<B: ConvkitBackend, const D: usize, const N: usize>(
        &self,
        is_max: bool,
        device: &B::Device,
    ) -> Result<Timed<B, D>> {
        let input = array("input", &self.input)?;
        let [kernel, stride, padding] = self.windows::<N>()?;
        let max = MaxPoolOptions::new(kernel).with_stride(stride).with_padding(padding);
        let average = AvgPoolOptions::new(kernel).with_stride(stride).with_padding(padding);
        let output = max.output_shape(input)?;
        let tensors = Tensors::<B, _, _, _>::random([input], None, output, device);
        let ours = operator!(tensors, move |[x], _| match is_max {
            true => ops::max_pool(x, max),
            false => ops::avg_pool(x, average),
        });
        Ok((subject(ours, &input, &output), tensors))
    }
}

impl Resize {
    pub fn subject<B: ConvkitBackend>(&self, device: &B::Device) -> Result<Subject> {
        let mode = self.mode.as_deref().map(interpolate_mode_named).transpose()?;
        match self.size.len() {
            1 => Ok(self.ours::<B, 3, 1>(mode, device)?.0),
            2 => {
                let (subject, tensors) = self.ours::<B, 4, 2>(mode, device)?;
                Ok(Subject { burn: burns(tensors, array("size", &self.size)?, mode), ..subject })
            }
            3 => Ok(self.ours::<B, 5, 3>(mode, device)?.0),
            axes => bail!("the size has {axes} axes; it must have 1 to 3"),
        }
    }

    fn ours<B: ConvkitBackend, const D: usize, const N: usize>(
        &self,
        mode: Option<InterpolateMode>,
        device: &B::Device,
    ) -> Result<Timed<B, D>> {
        let input = array("input", &self.input)?;
        let size = array::<N>("size", &self.size)?;
        let output = ResizeOptions::to_size(size).output_shape(input)?;
        let tensors = Tensors::<B, _, _, _>::random([input], None, output, device);
        let ours = operator!(tensors, move |[x], _| match mode {
            Some(mode) => ops::resize(x, ResizeOptions::to_size(size).with_mode(mode)),
            None => ops::adaptive_avg_pool(x, size),
        });
        Ok((subject(ours, &input, &output), tensors))
    }
}

fn burns<B: Backend>(
    tensors: Tensors<B, 1, 4, 4>,
    size: [usize; 2],
    mode: Option<InterpolateMode>,
) -> Option<Operator> {
    let is_linear = match mode {
        None => {
            return Some(operator!(tensors, move |[x], _| module::adaptive_avg_pool2d(x, size)));
        }
        Some(InterpolateMode::Nearest) => false,
        // NdArray has no backward pass for it.
        Some(InterpolateMode::Linear) if !B::name(&Default::default()).contains("ndarray") => true,
        Some(_) => return None,
    };
    Some(operator!(tensors, move |[x], _| {
        let mode = if is_linear { BurnMode::Bilinear } else { BurnMode::Nearest };
        module::interpolate(x, size, InterpolateOptions::new(mode).with_align_corners(false))
    }))
}
