//! Sparse tensors, with MinkowskiEngine's meaning.
//!
//! A [`SparseTensor`] is a row of features for each of its [`Sites`]. The layers in
//! [`nn`](crate::nn) find which rows each tap joins, keep that [`KernelMap`] with the sites, and
//! apply it to the features.
//!
//! ```
//! use burn::{backend::Flex, prelude::*};
//! use burn_convkit::sparse::{Grid, PoolMode, Sites, SparseTensor, Window};
//!
//! // One batch item, with sites -3, -1, 0, 1 and 4 on a line.
//! let sites = Sites::new(&[0, -3, 0, -1, 0, 0, 0, 1, 0, 4], Grid::new(1))?;
//! let features = Tensor::<Flex, 2>::from_floats([[1.], [2.], [3.], [4.], [5.]], &Default::default());
//! let pooled = SparseTensor::new(sites, features)?.pool(&Window::new([2]).with_stride([2]), PoolMode::Average)?;
//! assert_eq!(pooled.sites().coordinates(), [0, -4, 0, -2, 0, 0, 0, 4]);
//! assert_eq!(pooled.features().into_data().to_vec::<f32>().unwrap(), [1.0, 2.0, 3.5, 5.0]);
//! # Ok::<(), burn_convkit::sparse::SparseError>(())
//! ```

mod convert;
pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod kernel_map;
pub(crate) mod prepare;
pub(crate) mod tensor;

// Released under these paths too. `checkpoint` documents them.
#[cfg(feature = "store")]
#[doc(hidden)]
pub use crate::checkpoint::{LoadError, Origin, load_weights};
pub use convert::Merge;
pub use convkit_geometry::sparse::{
    Grid, SiteRule, Sites, SparseError, SparseErrorKind, Voxels, Window,
};
pub use functions::PoolMode;
pub use kernel_map::KernelMap;
pub use tensor::SparseTensor;
