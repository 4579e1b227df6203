//! Unfold and fold cases.

use anyhow::{Result, bail};
use burn_convkit::ops::{self, FoldOptions, UnfoldOptions};
use burn_convkit::{ConvkitBackend, generic};

use crate::case::Case;
use crate::results::check_unary;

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
        check_unary::<B, D, 3>(case, |image| {
            if generic { generic::unfold(image, options) } else { ops::unfold(image, options) }
        })
    } else {
        let options = FoldOptions::new(case.per_axis("size")?, kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding);
        check_unary::<B, 3, D>(case, |columns| {
            if generic { generic::fold(columns, options) } else { ops::fold(columns, options) }
        })
    }
}
