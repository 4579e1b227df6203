//! The operators in plain tensor operations, for any backend.
//!
//! These are many times slower than [`ops`](crate::ops), and serve to check a result. Burn
//! differentiates them step by step; the `_backward` functions give the same gradients without
//! keeping the steps. [`Algorithm::Auto`](crate::Algorithm::Auto) means `Gemm` here.
//!
//! They also run on a backend that lacks [`ConvkitBackend`](crate::ConvkitBackend).

pub use crate::activation::generic::{activate, glu};
pub use crate::cat::generic::cat;
pub use crate::columns::generic::{fold, unfold};
pub use crate::conv::generic::{
    ConvGradients, conv, conv_backward, conv_fused, conv_transpose, conv_transpose_backward,
    conv_transpose_fused,
};
pub use crate::norm::generic::{
    batch_norm, batch_norm_fixed, channel_norm, group_norm, instance_norm,
};
pub use crate::pool::generic::max_pool;
pub use crate::resample::generic::{adaptive_avg_pool, avg_pool, resize};
pub use crate::row::generic::row_conv;
pub use crate::sparse::generic::{sparse_conv, sparse_pool};
pub use crate::then::apply;
