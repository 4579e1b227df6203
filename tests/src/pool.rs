//! Cases of pools and of resizing.

use anyhow::{Result, bail};
use burn_convkit::ops::{self, AvgPoolOptions, MaxPoolOptions, ResizeOptions};
use burn_convkit::{ConvkitBackend, generic};
use convkit_workloads::interpolate_mode_named;

use crate::case::Case;
use crate::results::check_unary;

pub(crate) fn run<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    match case.shape("input")?.len() {
        3 => with_axes::<B, 3, 1>(case, generic),
        4 => with_axes::<B, 4, 2>(case, generic),
        5 => with_axes::<B, 5, 3>(case, generic),
        rank => bail!("the input has {rank} axes"),
    }
}

fn with_axes<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
) -> Result<()> {
    match case.op() {
        "max_pool" => {
            let options = MaxPoolOptions::new(case.per_axis::<_, N>("kernel")?)
                .with_stride(case.per_axis("stride")?)
                .with_dilation(case.per_axis("dilation")?)
                .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
                .with_ceil_mode(case.option("ceil_mode")?);
            let pool = if generic { generic::max_pool } else { ops::max_pool };
            check_unary::<B, D, D>(case, |image| pool(image, options))
        }
        "avg_pool" => {
            let options = AvgPoolOptions::new(case.per_axis::<_, N>("kernel")?)
                .with_stride(case.per_axis("stride")?)
                .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
                .with_count_include_pad(case.option("count_padding")?)
                .with_ceil_mode(case.option("ceil_mode")?);
            let pool = if generic { generic::avg_pool } else { ops::avg_pool };
            check_unary::<B, D, D>(case, |image| pool(image, options))
        }
        "adaptive_avg_pool" => {
            let size = case.per_axis::<_, N>("size")?;
            let pool = if generic { generic::adaptive_avg_pool } else { ops::adaptive_avg_pool };
            check_unary::<B, D, D>(case, |image| pool(image, size))
        }
        _ => {
            let options = ResizeOptions::to_size(case.per_axis::<_, N>("size")?)
                .with_mode(interpolate_mode_named(&case.option::<String>("mode")?)?)
                .with_align_corners(case.option("align_corners")?);
            let resize = if generic { generic::resize } else { ops::resize };
            check_unary::<B, D, D>(case, |image| resize(image, options.clone()))
        }
    }
}
