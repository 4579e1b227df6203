//! Layers. Where Burn has one of the same name, this has the same constructor, builders,
//! initialisation, parameters and records, and reads its saved config.

mod activated;
mod activation;
mod adaptive_avg_pool;
mod avg_pool;
mod batch_norm;
mod channel_norm;
mod columns;
mod config;
mod conv;
mod conv_parameters;
mod conv_stream;
mod conv_transpose;
mod conv_transpose_stream;
mod display;
mod group_norm;
mod image_layer;
mod instance_norm;
mod interpolate;
mod max_pool;
mod padding;
mod parameters;
mod per_axis;
mod row_conv;
mod row_stream;
pub(crate) mod sparse_conv;
mod sparse_pool;
mod sparse_window;
mod stream;
mod weighted_module;
mod wrapped_module;

pub use crate::norm::step::NormLayer;
pub use crate::ops::{InterpolateMode, PaddingMode, RowLayout, RowPadding};
pub use activation::{
    GLU, Gelu, HardSwish, LeakyRelu, LeakyReluConfig, Relu, Relu6, Sigmoid, Silu, Tanh,
};
pub use adaptive_avg_pool::{
    AdaptiveAvgPool1d, AdaptiveAvgPool1dConfig, AdaptiveAvgPool2d, AdaptiveAvgPool2dConfig,
    AdaptiveAvgPool3d, AdaptiveAvgPool3dConfig,
};
pub use avg_pool::{
    AvgPool1d, AvgPool1dConfig, AvgPool2d, AvgPool2dConfig, AvgPool3d, AvgPool3dConfig,
};
pub use batch_norm::{BatchNorm, BatchNormConfig};
pub use burn::nn::{PaddingConfig1d, PaddingConfig2d};
pub use channel_norm::{ChannelNorm, ChannelNormConfig};
pub use columns::{Fold, FoldConfig, Unfold, UnfoldConfig};
pub use conv::{Conv1d, Conv1dConfig, Conv2d, Conv2dConfig, Conv3d, Conv3dConfig};
pub use conv_stream::Conv1dState;
pub use conv_transpose::{
    ConvTranspose1d, ConvTranspose1dConfig, ConvTranspose2d, ConvTranspose2dConfig,
    ConvTranspose3d, ConvTranspose3dConfig,
};
pub use conv_transpose_stream::ConvTranspose1dState;
pub use group_norm::{GroupNorm, GroupNormConfig};
pub use instance_norm::{InstanceNorm, InstanceNormConfig};
pub use interpolate::{
    Interpolate1d, Interpolate1dConfig, Interpolate2d, Interpolate2dConfig, Interpolate3d,
    Interpolate3dConfig,
};
pub use max_pool::{
    MaxPool1d, MaxPool1dConfig, MaxPool2d, MaxPool2dConfig, MaxPool3d, MaxPool3dConfig,
};
pub use padding::PaddingConfig3d;
pub use row_conv::{RowConv, RowConvConfig};
pub use row_stream::RowConvState;
// Only on Burn 0.21.
pub use sparse_conv::SparseConvRecord;
pub use sparse_conv::{
    SparseConv, SparseConvConfig, SparseConvTranspose, SparseConvTransposeConfig,
};
pub use sparse_pool::{SparsePool, SparsePoolConfig};
