//! A norm layer as a value, so that a convolution can apply it.

use burn::module::RunningState;
use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Activation;
use convkit_geometry::norm::{NormRequest, Sets};

use super::normalise::{Moments, Normaliser};
use crate::backend::Runner;
use crate::operands::primitive;
use crate::tensors::{cast, is_autodiff};

/// One of this crate's norm layers, which [`Then::norm`](crate::ops::Then::norm) takes. It cannot be
/// implemented outside the crate.
pub trait NormLayer<B: Backend> {
    /// Its options and its current parameters.
    #[doc(hidden)]
    fn step(&self) -> NormStep<B>;
}

/// All that one call of a norm layer needs.
#[derive(Clone, Debug)]
pub struct NormStep<B: Backend> {
    pub(crate) request: NormRequest,
    pub(crate) channels: usize,
    /// Without it, the scale is 1.
    pub(crate) gamma: Option<Tensor<B, 1>>,
    /// Without it, the shift is 0.
    pub(crate) beta: Option<Tensor<B, 1>>,
    pub(crate) running: Option<Running<B>>,
}

/// A batch norm's running moments. They share their state with the layer's.
#[derive(Clone, Debug)]
pub(crate) struct Running<B: Backend> {
    pub mean: RunningState<Tensor<B, 1>>,
    pub variance: RunningState<Tensor<B, 1>>,
    pub momentum: f64,
    /// Whether training uses them too, and leaves them alone.
    pub is_fixed: bool,
}

/// A norm that a convolution's last pass can apply.
pub(crate) struct FixedNorm<B: Backend> {
    pub epsilon: f64,
    /// Gamma, beta, the mean and the variance.
    pub operands: [FloatTensor<B>; 4],
}

impl<B: Backend> NormStep<B> {
    /// `activation(norm(input) + residual)`, with the channels on `channel_axis`.
    #[track_caller]
    pub(crate) fn apply<const D: usize>(
        &self,
        runner: &Runner<B>,
        channel_axis: usize,
        input: Tensor<B, D>,
        residual: Option<Tensor<B, D>>,
        activation: Activation,
    ) -> Tensor<B, D> {
        let mut normaliser = self.normaliser(channel_axis, &input);
        normaliser.request.activation = activation;
        if let Some(moments) = self.fixed_moments(&input.device()) {
            normaliser.request.sets = Sets::Fixed;
            return normaliser.by_given_moments(runner, input, residual, moments);
        }
        let (output, moments) = normaliser.by_own_moments(runner, input, residual);
        // An empty batch has no moments.
        if let Some(running) = self.running.as_ref().filter(|_| output.shape().num_elements() > 0) {
            update(&running.mean, moments.mean, running.momentum);
            update(&running.variance, moments.variance, running.momentum);
        }
        output
    }

    /// Panics unless it fits the `output` of a convolution of `input`. Gives the norm for that
    /// convolution's last pass, if the moments are fixed and its parameters need no gradient.
    #[track_caller]
    pub(crate) fn for_epilogue<const D: usize>(
        &self,
        channel_axis: usize,
        output: &[usize],
        input: &Tensor<B, D>,
    ) -> Option<FixedNorm<B>> {
        let device = input.device();
        let normaliser = self.normaliser(channel_axis, input);
        let moments = self.fixed_moments(&device);
        normaliser.check(output, input, moments.as_ref());
        let is_recorded = is_autodiff(&normaliser.gamma) || is_autodiff(&normaliser.beta);
        let moments = moments.filter(|_| !is_recorded)?;
        let [mean, variance] = moments.constants(&primitive(input.clone()));
        let operands = [primitive(normaliser.gamma), primitive(normaliser.beta), mean, variance];
        Some(FixedNorm { epsilon: self.request.epsilon, operands })
    }

    fn normaliser<const D: usize>(
        &self,
        channel_axis: usize,
        like: &Tensor<B, D>,
    ) -> Normaliser<B> {
        let constant =
            |value: f64| Tensor::full([self.channels], value, (&like.device(), like.dtype()));
        Normaliser {
            request: self.request,
            channel_axis,
            gamma: self.gamma.clone().unwrap_or_else(|| constant(1.0)),
            beta: self.beta.clone().unwrap_or_else(|| constant(0.0)),
        }
    }

    /// The running moments, unless the input's own are to be used.
    fn fixed_moments(&self, device: &B::Device) -> Option<Moments<B>> {
        let running = self.running.as_ref()?;
        let read = match (B::ad_enabled(device), running.is_fixed) {
            (false, _) => RunningState::value,
            // Earlier steps of training may have left updates that only this gathers.
            (true, true) => RunningState::value_sync,
            (true, false) => return None,
        };
        Some(Moments {
            mean: read(&running.mean).to_device(device),
            variance: read(&running.variance).to_device(device),
        })
    }
}

/// Moves a `running` moment towards that of a new batch.
fn update<B: Backend>(running: &RunningState<Tensor<B, 1>>, new: Tensor<B, 1>, momentum: f64) {
    let old = running.value_sync().to_device(&new.device());
    let new = cast(new * momentum, old.dtype());
    running.update((old * (1.0 - momentum) + new).detach());
}
