//! The choice of algorithms, as a type.

use std::fmt::Debug;

use convkit_geometry::plan::Choices;

/// Lets [`Convkit`](crate::Convkit) use Winograd's algorithm where that is faster, as
/// [`Algorithm::Auto`](crate::Algorithm::Auto) does.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fastest;

/// Has [`Convkit`](crate::Convkit) compute every convolution as a direct sum. It rounds no more than
/// Burn's does, and a NaN reaches only the outputs that read it.
///
/// In this crate's own layers, it is then what [`Algorithm::Auto`](crate::Algorithm::Auto) means.
#[derive(Clone, Copy, Debug, Default)]
pub struct Direct;

/// [`Fastest`] or [`Direct`].
#[diagnostic::on_unimplemented(
    message = "the second parameter of `Convkit` is `Fastest` or `Direct`"
)]
pub trait Algorithms: Clone + Debug + Default + Send + Sync + 'static {
    /// What picks a convolution's algorithm.
    const CHOICES: Choices;
}

impl Algorithms for Fastest {
    const CHOICES: Choices = convkit_cpu::CHOICES;
}

impl Algorithms for Direct {
    const CHOICES: Choices = Choices::DIRECT;
}
