//! Loading that either succeeds whole, or names the tensors at fault and changes nothing.
//!
//! ```no_run
//! use burn::{backend::Flex, prelude::*};
//! use burn_convkit::checkpoint::{Origin, load_file};
//!
//! let mut conv = burn_convkit::nn::Conv3dConfig::new([1, 8], [3; 3]).init::<Flex>(&Default::default());
//! load_file(&mut conv, "conv.mpk", Origin::Burn)?;
//! # Ok::<(), burn_convkit::checkpoint::LoadError>(())
//! ```

mod change;
mod contents;
mod error;
mod file;
mod fit;
mod format;
mod listing;
mod origin;
mod place;
mod record;
#[cfg(feature = "store")]
mod state_dict;
#[cfg(feature = "store")]
mod storage;
mod values;

pub use error::{LoadError, LoadErrorKind, LoadProblem};
pub use file::load_file;
pub use origin::Origin;
pub use record::load_record;
#[cfg(feature = "store")]
pub use state_dict::{Loader, PytorchStore, load_weights};
