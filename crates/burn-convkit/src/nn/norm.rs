//! The normalisation layers: Burn's own, with a fused forward and backward.

use burn::module::{Param, RunningState};
use burn::nn as burn_nn;
use burn::prelude::*;
use convkit_geometry::Activation;
use convkit_geometry::norm::Sets;

use super::activated::Activated;
use super::config::config;
use super::wrapped_module::wrapped_module;
use crate::backend::{ConvkitBackend, Runner};
use crate::norm::functions::{Moments, by_given_moments, by_own_moments};
use crate::norm::options::NormOptions;
use crate::operands::or_panic;
use crate::tensors::cast;

config! {
    /// Builds a [`GroupNorm`].
    GroupNormConfig,
    required {
        /// The number of groups. The neighbouring channels of one group share a mean and a variance.
        num_groups: usize,
        /// Channels of the input and of the output.
        num_channels: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// Whether to learn gamma and beta. Default: yes.
        affine: bool = true => with_affine(bool),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
    }
}

config! {
    /// Builds a [`BatchNorm`].
    BatchNormConfig,
    required {
        /// Channels of the input and of the output.
        num_features: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// The weight of a new batch in the running moments. Default: 0.1.
        momentum: f64 = 0.1 => with_momentum(f64),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
    }
}

wrapped_module! {
    /// Group normalisation, and an activation. It dereferences to Burn's layer, for its parameters.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::{Activation, nn::GroupNormConfig};
    ///
    /// let device = Default::default();
    /// let norm = GroupNormConfig::new(4, 16).with_activation(Activation::Relu).init::<Flex>(&device);
    /// let features = Tensor::<Flex, 5>::ones([2, 16, 3, 4, 5], &device);
    /// assert_eq!(norm.forward(features).dims(), [2, 16, 3, 4, 5]);
    /// ```
    GroupNorm
}

wrapped_module! {
    /// Batch normalisation of dense or sparse features, and an activation. It dereferences to Burn's
    /// layer, for its parameters and running moments.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::sparse::{Grid, Sites, SparseTensor};
    /// use burn_convkit::{Activation, nn::BatchNormConfig};
    ///
    /// let device = Default::default();
    /// let norm = BatchNormConfig::new(8).with_activation(Activation::Relu).init::<Flex>(&device);
    /// let cloud = SparseTensor::new(Sites::new(&[0, 1, 0, 5], Grid::new(1))?, Tensor::ones([2, 8], &device))?;
    /// assert_eq!(cloud.map_features(|rows| norm.forward(rows)).features().dims(), [2, 8]);
    /// # Ok::<(), burn_convkit::sparse::SparseError>(())
    /// ```
    BatchNorm
}

impl GroupNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If the groups do not divide the channels, or a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> GroupNorm<B> {
        let Self { num_groups, num_channels, epsilon, affine, activation } = *self;
        or_panic(
            options(epsilon, activation)
                .request(Sets::Groups(num_groups))
                .check_channels(num_channels),
        );
        let layer =
            burn_nn::GroupNormConfig { num_groups, num_channels, epsilon, affine }.init(device);
        GroupNorm(Activated { layer, activation })
    }
}

impl BatchNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> BatchNorm<B> {
        let Self { num_features, epsilon, momentum, activation } = *self;
        or_panic(options(epsilon, activation).request(Sets::Channels).check_channels(num_features));
        assert!(
            (0.0..=1.0).contains(&momentum),
            "batch_norm: the momentum is {momentum}; it must be from 0 to 1"
        );
        let layer = burn_nn::BatchNormConfig { num_features, epsilon, momentum }.init(device);
        BatchNorm(Activated { layer, activation })
    }
}

fn options(epsilon: f64, activation: Activation) -> NormOptions {
    NormOptions::new().with_epsilon(epsilon).with_activation(activation)
}

impl<B: ConvkitBackend> GroupNorm<B> {
    /// Normalises `input`, as [`ops::group_norm`](crate::ops::group_norm) does.
    ///
    /// Where `B` is only known to be a `Backend`, the same call takes the slower
    /// [`generic`](crate::generic) path.
    ///
    /// # Shapes
    ///
    /// - `input` and result: `[batch, channels, ..]`
    ///
    /// # Panics
    ///
    /// If the input does not fit the layer, differs from its parameters in type or device, or is too
    /// large for the device.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.0.normalise(&Runner::kernels(), input)
    }
}

impl<B: Backend> Activated<burn_nn::GroupNorm<B>> {
    /// As [`GroupNorm::forward`], on the generic path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.normalise(&Runner::generic(), input)
    }

    #[track_caller]
    fn normalise<const D: usize>(&self, runner: &Runner<B>, input: Tensor<B, D>) -> Tensor<B, D> {
        let fixed =
            |value: f64| Tensor::full([self.num_channels], value, (&input.device(), input.dtype()));
        let gamma = self.gamma.as_ref().map_or_else(|| fixed(1.0), Param::val);
        let beta = self.beta.as_ref().map_or_else(|| fixed(0.0), Param::val);
        let sets = Sets::Groups(self.num_groups);
        let options = options(self.epsilon, self.activation);
        let (output, _) = by_own_moments(runner, input, gamma, beta, sets, options);
        output
    }
}

impl<B: ConvkitBackend> BatchNorm<B> {
    /// Under `Autodiff`, applies [`ops::batch_norm`](crate::ops::batch_norm) and updates the running
    /// moments as Burn's layer does. Otherwise it normalises by the running moments.
    ///
    /// Where `B` is only known to be a `Backend`, the same call takes the slower
    /// [`generic`](crate::generic) path.
    ///
    /// # Shapes
    ///
    /// - `input` and result: `[batch, channels, ..]`, or `[sites, channels]` for sparse features
    ///
    /// # Panics
    ///
    /// As [`GroupNorm::forward`].
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.0.normalise(&Runner::kernels(), input)
    }
}

impl<B: Backend> Activated<burn_nn::BatchNorm<B>> {
    /// As [`BatchNorm::forward`], on the generic path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.normalise(&Runner::generic(), input)
    }

    #[track_caller]
    fn normalise<const D: usize>(&self, runner: &Runner<B>, input: Tensor<B, D>) -> Tensor<B, D> {
        let device = input.device();
        let gamma = self.gamma.val();
        let beta = self.beta.val();
        let options = options(self.epsilon, self.activation);
        if !B::ad_enabled(&device) {
            let moments = Moments {
                mean: self.running_mean.value().to_device(&device),
                variance: self.running_var.value().to_device(&device),
            };
            return by_given_moments(runner, input, gamma, beta, moments, options);
        }
        let (output, moments) = by_own_moments(runner, input, gamma, beta, Sets::Channels, options);
        // An empty batch has no moments.
        if output.shape().num_elements() > 0 {
            update(&self.running_mean, moments.mean, self.momentum);
            update(&self.running_var, moments.variance, self.momentum);
        }
        output
    }
}

/// Moves a `running` moment towards that of a new batch.
fn update<B: Backend>(running: &RunningState<Tensor<B, 1>>, new: Tensor<B, 1>, momentum: f64) {
    let old = running.value_sync().to_device(&new.device());
    let new = cast(new * momentum, old.dtype());
    running.update((old * (1.0 - momentum) + new).detach());
}
