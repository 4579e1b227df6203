//! Whose names and layouts a checkpoint has.

/// The library that saved a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// MinkowskiEngine 0.5.
    MinkowskiEngine,
    /// spconv 2.2 or later.
    Spconv,
    /// PyTorch's own layers.
    PyTorch,
    /// Burn, with its layers or these.
    Burn,
}
