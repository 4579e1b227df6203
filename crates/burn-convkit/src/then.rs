//! What a fused convolution does after its bias.

use burn::prelude::*;
use convkit_geometry::Activation;

use crate::activation::functions::activated;
use crate::backend::{ConvkitBackend, Runner};
use crate::norm::step::{NormLayer, NormStep};
use crate::operands::require_residual;

/// The steps that follow a convolution: a norm, a residual, and then an activation. Any may be left out.
///
/// After `valid()`, a convolution with a batch norm is one kernel, which does all three while it
/// stores each sum. Otherwise the norm follows the convolution, and does the other two. Every
/// parameter and the residual get their gradients, and a batch norm updates its running moments.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::{BatchNormConfig, Conv2dConfig, PaddingConfig2d};
/// use burn_convkit::{Activation::Relu, ops::Then};
///
/// let device = Default::default();
/// let config = Conv2dConfig::new([8, 8], [3, 3]).with_padding(PaddingConfig2d::Same);
/// let [conv1, conv2] = [(); 2].map(|()| config.init::<Flex>(&device));
/// let [bn1, bn2] = [(); 2].map(|()| BatchNormConfig::new(8).init::<Flex>(&device));
///
/// // relu(bn2(conv2(relu(bn1(conv1(x))))) + x)
/// let x = Tensor::<Flex, 4>::ones([2, 8, 16, 16], &device);
/// let y = conv1.forward_fused(x.clone(), Then::norm(&bn1).activate(Relu));
/// let y = conv2.forward_fused(y, Then::norm(&bn2).add(x).activate(Relu));
/// assert_eq!(y.dims(), [2, 8, 16, 16]);
/// ```
#[derive(Clone, Debug)]
#[must_use = "it does nothing until it is applied, or given to a fused convolution"]
pub struct Then<B: Backend, const D: usize> {
    pub(crate) norm: Option<NormStep<B>>,
    pub(crate) residual: Option<Tensor<B, D>>,
    pub(crate) activation: Activation,
}

impl<B: Backend, const D: usize> Default for Then<B, D> {
    fn default() -> Self {
        Self { norm: None, residual: None, activation: Activation::Identity }
    }
}

impl<B: Backend, const D: usize> Then<B, D> {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts with `layer`, and with the activation that it was built with, if any.
    pub fn norm(layer: &impl NormLayer<B>) -> Self {
        let step = layer.step();
        Self { activation: step.request.activation, norm: Some(step), residual: None }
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
             and build any norm without an activation",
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
             result",
            self.activation
        );
        Self { activation, ..self }
    }

    /// Does the steps as the operator of this `name`, with the channels on `channel_axis`.
    #[track_caller]
    pub(crate) fn run(
        self,
        runner: &Runner<B>,
        name: &str,
        channel_axis: usize,
        input: Tensor<B, D>,
    ) -> Tensor<B, D> {
        let Self { norm, residual, activation } = self;
        if let Some(norm) = norm {
            return norm.apply(runner, channel_axis, input, residual, activation);
        }
        require_residual(name, &input.dims(), &input, residual.as_ref());
        let argument = match residual {
            Some(residual) => input + residual,
            None => input,
        };
        activated(runner, argument, activation)
    }
}

impl<B: ConvkitBackend, const D: usize> Then<B, D> {
    /// Does the steps to `input` itself. A norm does them all in one pass, so this is how sparse
    /// features, or the result of any other layer, get a fused residual.
    ///
    /// # Panics
    ///
    /// If the input does not fit the norm, or the residual has another shape, type or device.
    #[track_caller]
    pub fn apply(self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.run(&Runner::kernels(), "Then::apply", 1, input)
    }
}

/// As [`Then::apply`].
#[track_caller]
pub fn apply<B: Backend, const D: usize>(then: Then<B, D>, input: Tensor<B, D>) -> Tensor<B, D> {
    then.run(&Runner::generic(), "Then::apply", 1, input)
}
