//! Row convolution cases.

use anyhow::Result;
use burn_convkit::ops::{self, RowConvOptions, RowLayout};
use burn_convkit::{Activation, ConvkitBackend, generic};

use crate::case::Case;
use crate::results::{Results, TOLERANCE};

pub(crate) fn run<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    let [stride] = case.per_axis("stride")?;
    let [dilation] = case.per_axis("dilation")?;
    let [padding]: [(usize, usize); 1] = case.per_axis("padding")?;
    let options = RowConvOptions::new()
        .with_stride(stride)
        .with_dilation(dilation)
        .with_padding(padding)
        .with_layout(if case.option("feature_first")? {
            RowLayout::ChannelsFirst
        } else {
            RowLayout::ChannelsLast
        })
        .with_activation(if case.option("silu")? {
            Activation::Silu
        } else {
            Activation::Identity
        });
    let function = if generic { generic::row_conv } else { ops::row_conv };
    Results::<B, 3>::tracked(case, |x, w, b, _| function(x, w, b, options.clone()))?
        .check(case, TOLERANCE)
}
