//! Fast, trainable convolution operators for [Burn](https://burn.dev) 0.21.
//!
//! The layers in [`nn`] replace Burn's by a change of `use` line and of the backend bound, to
//! [`ConvkitBackend`]. Each has a plain function in [`ops`].
//!
//! ```
//! use burn::backend::{Autodiff, Flex};
//! use burn::prelude::*;
//! use burn_convkit::ConvkitBackend;
//! use burn_convkit::nn::{Conv3d, Conv3dConfig};
//!
//! #[derive(Module, Debug)]
//! struct Net<B: Backend> {
//!     conv: Conv3d<B>,
//! }
//!
//! impl<B: ConvkitBackend> Net<B> {
//!     fn forward(&self, x: Tensor<B, 5>) -> Tensor<B, 5> {
//!         self.conv.forward(x)
//!     }
//! }
//!
//! let device = Default::default();
//! let net = Net::<Autodiff<Flex>> { conv: Conv3dConfig::new([1, 8], [3; 3]).init(&device) };
//! let grads = net.forward(Tensor::ones([2, 1, 6, 6, 6], &device)).sum().backward();
//! assert_eq!(net.conv.weight.grad(&grads).unwrap().dims(), [8, 1, 3, 3, 3]);
//! ```

#![forbid(unsafe_code)]

mod backend;
mod conv;
pub mod nn;
mod operands;
pub mod sparse;

pub use backend::{ConvkitAutodiffBackend, ConvkitBackend};
#[cfg(feature = "store")]
pub use burn_store as store;
pub use conv::algorithm::Algorithm;
pub use convkit_geometry::ShapeError;

/// The operators as functions on tensors.
pub mod ops {
    pub use crate::conv::functions::{conv_transpose3d, conv2d, conv3d};
    pub use crate::conv::options::{ConvOptions, ConvTransposeOptions, Padding};
    pub use crate::sparse::functions::{sparse_conv, sparse_pool};
}

/// The operators in plain tensor operations, for any [`Backend`](burn::prelude::Backend).
///
/// These are many times slower than [`ops`]. They serve backends that lack
/// [`ConvkitBackend`], and as a second opinion. Under `Autodiff`, Burn differentiates them step by
/// step; the `_backward` functions give the same gradients without keeping the steps.
/// [`Algorithm::Auto`] means [`Algorithm::Gemm`] here.
pub mod generic {
    pub use crate::conv::generic::functions::{
        ConvGradients, conv, conv_backward, conv_transpose, conv_transpose_backward,
    };
    pub use crate::sparse::generic::{sparse_conv, sparse_pool};
}
