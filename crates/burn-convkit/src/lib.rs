//! Fast, trainable convolution operators for [Burn](https://burn.dev) 0.21.
//!
//! [`nn`] has the layers. Where Burn has one of the same name, this replaces it by a change of `use`
//! line and of the backend bound, to [`ConvkitBackend`]. Each has a plain function in [`ops`].
//! [`sparse`] has the tensors of the sparse layers, and [`checkpoint`] loads weights with checks.
//! [`tiled`] runs a network on inputs of any size, and [`parallel`] trains one in several processes.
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
//!
//! # Half types
//!
//! `Flex` takes no type parameter for them. Set the device's default before it makes any tensor.
//!
//! ```
//! use burn::backend::Flex;
//! use burn::prelude::*;
//! use burn::tensor::{DType, set_default_dtypes};
//!
//! let device = Default::default();
//! set_default_dtypes::<Flex>(&device, DType::F16, DType::I32).unwrap();
//! let conv = burn_convkit::nn::Conv2dConfig::new([3, 8], [3, 3]).init::<Flex>(&device);
//! let images = Tensor::<Flex, 4>::ones([1, 3, 8, 8], &device);
//! assert_eq!(conv.forward(images).dtype(), DType::F16);
//! ```

// On Burn 0.22: #![doc = include_str!("overview.md")]
#![forbid(unsafe_code)]
// On Burn 0.22: #![allow(clippy::derivable_impls, reason = "a derive would bound the source's `B`")]

mod activation;
mod backend;
mod call;
mod cat;
pub mod checkpoint;
mod columns;
mod compat;
mod conv;
#[cfg(any(feature = "ndarray", feature = "flex"))]
pub mod cpu;
mod empty;
pub mod generic;
#[cfg(feature = "cubecl")]
pub mod gpu;
pub mod nn;
mod norm;
mod operands;
pub mod ops;
pub mod parallel;
mod plain;
mod pool;
mod resample;
mod row;
mod sliding;
pub mod sparse;
#[cfg(feature = "store")]
pub mod store;
mod tensors;
mod then;
pub mod tiled;
// Only on Burn 0.21.
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod wrapper;

// Only on Burn 0.21.
pub use backend::{ConvkitAutodiffBackend, ConvkitBackend};
pub use conv::algorithm::Algorithm;
pub use convkit_geometry::{Activation, ShapeError, ShapeErrorKind};
#[cfg(any(feature = "ndarray", feature = "flex"))]
#[doc(inline)]
pub use cpu::keep_freed_memory;
// Only on Burn 0.21.
#[cfg(any(feature = "ndarray", feature = "flex"))]
pub use wrapper::{Convkit, Direct, Fastest};
