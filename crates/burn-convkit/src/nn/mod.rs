//! Layers. Where Burn has one of the same name, this has the same constructor, builders,
//! initialisation, parameters and record type, and reads its saved config.

mod activated;
mod columns;
mod config;
mod conv;
mod conv_parameters;
mod conv_transpose;
mod display;
mod max_pool;
mod norm;
mod padding;
mod parameters;
mod row_conv;
mod row_stream;
pub(crate) mod sparse_conv;
mod sparse_pool;
mod sparse_window;
mod weighted_module;
mod wrapped_module;

pub use crate::ops::{RowLayout, RowPadding};
pub use burn::nn::{PaddingConfig1d, PaddingConfig2d};
pub use columns::{Fold, FoldConfig, Unfold, UnfoldConfig};
pub use conv::{Conv2d, Conv2dConfig, Conv3d, Conv3dConfig};
pub use conv_transpose::{ConvTranspose3d, ConvTranspose3dConfig};
pub use max_pool::{
    MaxPool1d, MaxPool1dConfig, MaxPool2d, MaxPool2dConfig, MaxPool3d, MaxPool3dConfig,
};
pub use norm::{BatchNorm, BatchNormConfig, GroupNorm, GroupNormConfig};
pub use padding::PaddingConfig3d;
pub use row_conv::{RowConv, RowConvConfig};
pub use row_stream::RowConvState;
pub use sparse_conv::{
    SparseConv, SparseConvConfig, SparseConvRecord, SparseConvTranspose, SparseConvTransposeConfig,
};
pub use sparse_pool::{SparsePool, SparsePoolConfig};
