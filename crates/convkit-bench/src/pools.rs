//! Pooling and resizing workloads.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::module;
use burn::tensor::ops::{InterpolateMode as BurnMode, InterpolateOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, AvgPoolOptions, InterpolateMode, MaxPoolOptions, ResizeOptions};
use convkit_workloads::interpolate_mode_named;
use convkit_workloads::layer::{Pool, Resize};

use crate::operator::{DENSE_PASSES, Tensors, array, bytes, operator};
use crate::timing::{Operator, Subject, Work};

/// Our operator, and the tensors that it is timed on.
type Timed<B, const D: usize> = (Subject, Tensors<B, 1, D, D>);

fn subject(ours: Operator, input: &[usize], output: &[usize]) -> Subject {
    Subject { passes: DENSE_PASSES, ours, burn: None, work: Work::Bytes(bytes([input, output])) }
}

pub fn pool_subject<B: ConvkitBackend>(
    pool: &Pool,
    is_max: bool,
    device: &B::Device,
) -> Result<Subject> {
    match pool.kernel.len() {
        1 => Ok(our_pool::<B, 3, 1>(pool, is_max, device)?.0),
        2 => {
            let (subject, tensors) = our_pool::<B, 4, 2>(pool, is_max, device)?;
            let [kernel, stride, padding] = windows(pool)?;
            let burn = operator!(tensors, move |[x], _| match is_max {
                true => module::max_pool2d(x, kernel, stride, padding, [1; 2], false),
                false => module::avg_pool2d(x, kernel, stride, padding, true, false),
            });
            Ok(Subject { burn: Some(burn), ..subject })
        }
        3 => Ok(our_pool::<B, 5, 3>(pool, is_max, device)?.0),
        axes => bail!("the kernel has {axes} axes; it must have 1 to 3"),
    }
}

fn windows<const N: usize>(pool: &Pool) -> Result<[[usize; N]; 3]> {
    Ok([
        array("kernel", &pool.kernel)?,
        array("stride", &pool.stride)?,
        array("padding", &pool.padding)?,
    ])
}

fn our_pool<B: ConvkitBackend, const D: usize, const N: usize>(
    pool: &Pool,
    is_max: bool,
    device: &B::Device,
) -> Result<Timed<B, D>> {
    let input = array("input", &pool.input)?;
    let [kernel, stride, padding] = windows::<N>(pool)?;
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

pub fn resize_subject<B: ConvkitBackend>(resize: &Resize, device: &B::Device) -> Result<Subject> {
    let mode = resize.mode.as_deref().map(interpolate_mode_named).transpose()?;
    match resize.size.len() {
        1 => Ok(our_resize::<B, 3, 1>(resize, mode, device)?.0),
        2 => {
            let (subject, tensors) = our_resize::<B, 4, 2>(resize, mode, device)?;
            Ok(Subject { burn: burns(tensors, array("size", &resize.size)?, mode), ..subject })
        }
        3 => Ok(our_resize::<B, 5, 3>(resize, mode, device)?.0),
        axes => bail!("the size has {axes} axes; it must have 1 to 3"),
    }
}

fn our_resize<B: ConvkitBackend, const D: usize, const N: usize>(
    resize: &Resize,
    mode: Option<InterpolateMode>,
    device: &B::Device,
) -> Result<Timed<B, D>> {
    let input = array("input", &resize.input)?;
    let size = array::<N>("size", &resize.size)?;
    let output = ResizeOptions::to_size(size).output_shape(input)?;
    let tensors = Tensors::<B, _, _, _>::random([input], None, output, device);
    let ours = operator!(tensors, move |[x], _| match mode {
        Some(mode) => ops::resize(x, ResizeOptions::to_size(size).with_mode(mode)),
        None => ops::adaptive_avg_pool(x, size),
    });
    Ok((subject(ours, &input, &output), tensors))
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
