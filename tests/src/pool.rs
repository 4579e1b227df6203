//! Dense pooling cases.

use anyhow::{Result, bail};
use burn_convkit::ops::{self, MaxPoolOptions};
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
    let options = MaxPoolOptions::new(case.per_axis::<_, N>("kernel")?)
        .with_stride(case.per_axis("stride")?)
        .with_dilation(case.per_axis("dilation")?)
        .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
        .with_ceil_mode(case.option("ceil_mode")?);
    check_unary::<B, D, D>(case, |image| {
        if generic { generic::max_pool(image, options) } else { ops::max_pool(image, options) }
    })
}
