//! All of burn-store, with a [`PytorchStore`] that follows strides and verifies checksums.

pub use burn_store::*;

pub use crate::checkpoint::PytorchStore;

/// burn-store's module of this name, with the same replacement.
pub mod pytorch {
    pub use burn_store::pytorch::*;

    pub use crate::checkpoint::PytorchStore;
}
