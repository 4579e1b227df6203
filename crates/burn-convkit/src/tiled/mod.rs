//! Tiled inference: a network runs on overlapping windows of an input that is too large for it.
//!
//! ```
//! use burn::{backend::Flex, prelude::*};
//! use burn_convkit::nn::{Conv3dConfig, PaddingConfig3d};
//! use burn_convkit::tiled::{Blend, Tiling};
//!
//! let device = Default::default();
//! let net = Conv3dConfig::new([1, 3], [3; 3]).with_padding(PaddingConfig3d::Same).init::<Flex>(&device);
//! let scan = Tensor::<Flex, 5>::ones([1, 1, 40, 50, 30], &device);
//!
//! let tiling = Tiling::new([16; 3]).with_blend(Blend::Gaussian);
//! let logits = tiling.run(scan, |windows| net.forward(windows));
//! assert_eq!(logits.dims(), [1, 3, 40, 50, 30]);
//! ```

mod predictions;
mod tiling;

pub use convkit_geometry::tiling::Blend;
pub use tiling::{Slab, Tiling};
