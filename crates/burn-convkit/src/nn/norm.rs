//! The normalisation layers: Burn's own, with a fused forward and backward.

use burn::nn as burn_nn;
use burn::prelude::*;
use convkit_geometry::norm::Sets;

use super::activated::Activated;
use crate::call::Call;
use crate::flat::cast;
use crate::norm::functions::{Norm, Run};
use crate::operands::or_panic;
use crate::ops::{self, Moments, NormOptions};
use crate::{Activation, ConvkitBackend, generic};

config! {
    /// Builds a [`GroupNorm`].
    GroupNormConfig {
        /// Runs of channels that share a mean and a variance.
        num_groups: usize,
        /// Of the input and of the output.
        num_channels: usize,
    } options {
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
    BatchNormConfig {
        /// Channels of the input and of the output.
        num_features: usize,
    } options {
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
    /// Applies [`ops::group_norm`], which gives the shapes and the panics.
    ///
    /// Where `B` is only known to be a `Backend`, the same call takes the slower [`generic`] path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        let [gamma, beta] = self.0.gamma_and_beta(&input);
        ops::group_norm(input, gamma, beta, self.num_groups, options(self.epsilon, self.activation))
    }
}

impl<B: Backend> Activated<burn_nn::GroupNorm<B>> {
    /// As [`GroupNorm::forward`], on the generic path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        let [gamma, beta] = self.gamma_and_beta(&input);
        generic::group_norm(
            input,
            gamma,
            beta,
            self.num_groups,
            options(self.epsilon, self.activation),
        )
    }

    fn gamma_and_beta<const D: usize>(&self, input: &Tensor<B, D>) -> [Tensor<B, 1>; 2] {
        [(&self.gamma, 1.0), (&self.beta, 0.0)].map(|(learned, fixed)| match learned {
            Some(learned) => learned.val(),
            None => Tensor::full([self.num_channels], fixed, (&input.device(), input.dtype())),
        })
    }
}

impl<B: ConvkitBackend> BatchNorm<B> {
    /// Under `Autodiff`, applies [`ops::batch_norm`] and updates the running moments as Burn's layer
    /// does. Otherwise applies [`ops::batch_norm_fixed`] with them.
    ///
    /// Where `B` is only known to be a `Backend`, the same call takes the slower [`generic`] path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.0.normalise(input, Call::try_run)
    }
}

impl<B: Backend> Activated<burn_nn::BatchNorm<B>> {
    /// As [`BatchNorm::forward`], on the generic path.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.normalise(input, |call| Ok(call.generic()))
    }

    #[track_caller]
    fn normalise<const D: usize>(&self, input: Tensor<B, D>, run: Run<B>) -> Tensor<B, D> {
        let device = input.device();
        let parameters = [self.gamma.val(), self.beta.val()];
        let options = options(self.epsilon, self.activation);
        let running = [&self.running_mean, &self.running_var];
        if !B::ad_enabled(&device) {
            let [mean, variance] = running.map(|running| running.value().to_device(&device));
            let moments = Some(Moments { mean, variance });
            return Norm::new(options.request(Sets::Fixed), input, parameters, moments)
                .finish(run)
                .0;
        }
        let (output, moments) =
            Norm::new(options.request(Sets::Channels), input, parameters, None).finish(run);
        // An empty batch has no moments.
        if output.shape().num_elements() > 0 {
            let Moments { mean, variance } = Moments::parted(moments);
            for (running, new) in running.into_iter().zip([mean, variance]) {
                let old = running.value_sync().to_device(&device);
                let new = cast(new * self.momentum, old.dtype());
                running.update((old * (1.0 - self.momentum) + new).detach());
            }
        }
        output
    }
}
