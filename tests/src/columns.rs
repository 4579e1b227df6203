//! Unfold and fold cases.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn_convkit::ops::{self, FoldOptions, UnfoldOptions};
use burn_convkit::{ConvkitBackend, generic};
use convkit_harness::backward_from;

use crate::case::Case;
use crate::results::{TOLERANCE, Tracked, leaf};

pub(crate) fn run<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    match case.option::<Vec<usize>>("kernel")?.len() {
        1 => with_axes::<B, 3, 1>(case, generic),
        2 => with_axes::<B, 4, 2>(case, generic),
        3 => with_axes::<B, 5, 3>(case, generic),
        axes => bail!("the kernel has {axes} axes"),
    }
}

fn with_axes<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
) -> Result<()> {
    let kernel = case.per_axis::<_, N>("kernel")?;
    let stride = case.per_axis("stride")?;
    let dilation = case.per_axis("dilation")?;
    let padding = case.per_axis::<(usize, usize), N>("padding")?;
    if case.op() == "im2col" {
        let options = UnfoldOptions::new(kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding);
        check::<B, D, 3>(case, |image| {
            if generic { generic::unfold(image, options) } else { ops::unfold(image, options) }
        })
    } else {
        let options = FoldOptions::new(case.per_axis("size")?, kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding);
        check::<B, 3, D>(case, |columns| {
            if generic { generic::fold(columns, options) } else { ops::fold(columns, options) }
        })
    }
}

fn check<B: Backend, const I: usize, const O: usize>(
    case: &Case<B>,
    forward: impl Fn(Tracked<B, I>) -> Tracked<B, O>,
) -> Result<()> {
    let input = leaf(case.given("input")?);
    let output = forward(input.clone());
    let grads = backward_from(output.clone(), case.given("grad_output")?);
    case.expect("output", Some(output.inner()), TOLERANCE)?;
    case.expect("grad_input", input.grad(&grads), TOLERANCE)
}
