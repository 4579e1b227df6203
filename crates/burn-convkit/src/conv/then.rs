//! What a fused convolution does after its bias.

use burn::prelude::*;
use convkit_geometry::Activation;

/// The steps that follow a convolution: add a residual, then apply an activation.
///
/// The kernel does them while it stores each sum, which saves passes over memory. Either step may
/// be left out. The residual gets a gradient like any other input.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::{Conv2dConfig, PaddingConfig2d};
/// use burn_convkit::{Activation, ops::Then};
///
/// let device = Default::default();
/// let config = Conv2dConfig::new([8, 8], [3, 3]).with_padding(PaddingConfig2d::Same);
/// let (first, second) = (config.init::<Flex>(&device), config.init::<Flex>(&device));
///
/// // relu(second(relu(first(x))) + x)
/// let x = Tensor::<Flex, 4>::ones([2, 8, 16, 16], &device);
/// let y = first.forward_fused(x.clone(), Then::new().activate(Activation::Relu));
/// let y = second.forward_fused(y, Then::new().add(x).activate(Activation::Relu));
/// assert_eq!(y.dims(), [2, 8, 16, 16]);
/// ```
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is given to a fused convolution"]
pub struct Then<B: Backend, const D: usize> {
    pub(super) residual: Option<Tensor<B, D>>,
    pub(super) activation: Activation,
}

impl<B: Backend, const D: usize> Default for Then<B, D> {
    fn default() -> Self {
        Self { residual: None, activation: Activation::Identity }
    }
}

impl<B: Backend, const D: usize> Then<B, D> {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `residual`, which must have the shape, the type and the device of the result.
    ///
    /// # Panics
    ///
    /// If there already is a residual or an activation. The steps run in the order in which they are
    /// written, and a kernel cannot add after it activates.
    #[allow(clippy::should_implement_trait, reason = "it records a step, and sums nothing")]
    #[track_caller]
    pub fn add(self, residual: Tensor<B, D>) -> Self {
        assert!(
            self.residual.is_none(),
            "Then::add: there already is a residual; add the two together first"
        );
        assert!(
            self.activation == Activation::Identity,
            "Then::add: a residual cannot follow the activation {:?}; call `add` before `activate`, \
             or add it to the convolution's result",
            self.activation
        );
        Self { residual: Some(residual), ..self }
    }

    /// Applies `activation` last.
    ///
    /// # Panics
    ///
    /// If there already is an activation.
    #[track_caller]
    pub fn activate(self, activation: Activation) -> Self {
        assert!(
            self.activation == Activation::Identity,
            "Then::activate: there already is the activation {:?}; apply {activation:?} to the \
             convolution's result",
            self.activation
        );
        Self { activation, ..self }
    }
}
