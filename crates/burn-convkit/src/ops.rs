//! The operators as functions on tensors.
//!
//! Each takes its input, then its parameters, then its options. A sparse input is its features and
//! their kernel map.

pub use convkit_geometry::resample::{InterpolateMode, PaddingMode};

pub use crate::activation::functions::{activate, glu};
pub use crate::cat::functions::cat;
pub use crate::columns::functions::{fold, unfold};
pub use crate::columns::options::{FoldOptions, UnfoldOptions};
pub use crate::conv::functions::{
    conv_fused, conv_transpose_fused, conv_transpose1d, conv_transpose2d, conv_transpose3d, conv1d,
    conv2d, conv3d,
};
pub use crate::conv::options::{ConvOptions, ConvTransposeOptions};
pub use crate::norm::functions::{
    Moments, batch_norm, batch_norm_fixed, channel_norm, group_norm, instance_norm,
};
pub use crate::norm::options::NormOptions;
pub use crate::pool::functions::max_pool;
pub use crate::pool::options::MaxPoolOptions;
pub use crate::resample::functions::{adaptive_avg_pool, avg_pool, resize};
pub use crate::resample::options::{AvgPoolOptions, ResizeOptions};
pub use crate::row::functions::row_conv;
pub use crate::row::options::{RowConvOptions, RowLayout, RowPadding};
pub use crate::sliding::Padding;
pub use crate::sparse::functions::{sparse_conv, sparse_pool};
pub use crate::then::Then;
