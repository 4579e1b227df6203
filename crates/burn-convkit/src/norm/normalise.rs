//! The one body of every normalisation.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::norm::{
    Norm, NormByOwnMoments, NormGeometry, NormRequest, OutputAndMoments, OwnMomentsInputs, Sets,
};

use super::options::NormOptions;
use crate::backend::Runner;
use crate::call::call;
use crate::operands::{or_panic, primitive, require_alike, require_residual, tensor, wide};
use crate::tensors::cast;

/// The statistics that a batch normalisation uses. No gradient flows through either.
#[derive(Clone, Debug)]
pub struct Moments<B: Backend> {
    /// `[channels]`.
    pub mean: Tensor<B, 1>,
    /// `[channels]`: the mean of the squared deviations.
    pub variance: Tensor<B, 1>,
}

/// The norms that are plain functions.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Batch,
    FixedBatch,
    /// With the number of groups.
    Group(usize),
    Instance,
    Channel,
}

/// A norm with its parameters, ready for an input.
#[derive(Clone, Debug)]
pub(crate) struct Normaliser<B: Backend> {
    pub request: NormRequest,
    /// It is 0 for the output of a convolution that has no batch axis, and otherwise 1.
    pub channel_axis: usize,
    pub gamma: Tensor<B, 1>,
    pub beta: Tensor<B, 1>,
}

impl<B: Backend> Normaliser<B> {
    /// For the function of this `kind`.
    pub(super) fn new(
        kind: Kind,
        gamma: Tensor<B, 1>,
        beta: Tensor<B, 1>,
        options: NormOptions,
    ) -> Self {
        let request = match kind {
            Kind::Batch => options.request("batch_norm", Sets::Channels),
            Kind::FixedBatch => options.request("batch_norm", Sets::Fixed),
            Kind::Group(groups) => options.request("group_norm", Sets::Groups(groups)),
            Kind::Instance => options.request("instance_norm", Sets::Groups(gamma.dims()[0])),
            Kind::Channel => options.request("channel_norm", Sets::Positions),
        };
        Self { request, channel_axis: 1, gamma, beta }
    }

    /// Normalises each set by its own moments, and returns those too.
    #[track_caller]
    pub(super) fn by_own_moments<const D: usize>(
        self,
        runner: &Runner<B>,
        input: Tensor<B, D>,
        residual: Option<Tensor<B, D>>,
    ) -> (Tensor<B, D>, Moments<B>) {
        let geometry = self.check(&input.dims(), &input, None);
        let name = self.request.operator;
        require_residual(name, &input.dims(), &input, residual.as_ref());
        let operator = NormByOwnMoments { norm: Norm { geometry, residual: residual.is_some() } };
        let OutputAndMoments { output, mean, variance } =
            call(runner, name, operator, self.inputs(input, residual));
        let moments = Moments { mean: tensor(mean).detach(), variance: tensor(variance).detach() };
        (tensor(output), moments)
    }

    /// Normalises each channel by `moments`.
    #[track_caller]
    pub(super) fn by_given_moments<const D: usize>(
        self,
        runner: &Runner<B>,
        input: Tensor<B, D>,
        residual: Option<Tensor<B, D>>,
        moments: Moments<B>,
    ) -> Tensor<B, D> {
        let geometry = self.check(&input.dims(), &input, Some(&moments));
        let name = self.request.operator;
        require_residual(name, &input.dims(), &input, residual.as_ref());
        let [mean, variance] = moments.constants(&primitive(input.clone()));
        let operator = Norm { geometry, residual: residual.is_some() };
        let inputs = self.inputs(input, residual).with_moments(mean, variance);
        tensor(call(runner, name, operator, inputs).output)
    }

    /// Panics unless it fits an input of this `shape`, with the type and the device of `like`.
    #[track_caller]
    pub(super) fn check<const D: usize>(
        &self,
        shape: &[usize],
        like: &Tensor<B, D>,
        moments: Option<&Moments<B>>,
    ) -> NormGeometry {
        let mut per_channel = vec![("gamma", &self.gamma), ("beta", &self.beta)];
        if let Some(Moments { mean, variance }) = moments {
            per_channel.extend([("the mean", mean), ("the variance", variance)]);
        }
        let lens: Vec<_> =
            per_channel.iter().map(|(name, values)| (*name, values.dims()[0])).collect();
        let geometry = or_panic(self.request.geometry_along(self.channel_axis, shape, &lens));
        let like = primitive(like.clone());
        for (name, parameter) in &per_channel[..2] {
            require_alike::<B>(
                self.request.operator,
                &like,
                name,
                &primitive((*parameter).clone()),
            );
        }
        geometry
    }

    fn inputs<const D: usize>(
        self,
        input: Tensor<B, D>,
        residual: Option<Tensor<B, D>>,
    ) -> OwnMomentsInputs<FloatTensor<B>> {
        OwnMomentsInputs {
            input: primitive(input),
            gamma: primitive(self.gamma),
            beta: primitive(self.beta),
            residual: residual.map(primitive),
        }
    }
}

impl<B: Backend> Moments<B> {
    /// The mean and the variance as operators take them: outside the graph, and in the type of the
    /// sums of `input`.
    pub(super) fn constants(self, input: &FloatTensor<B>) -> [FloatTensor<B>; 2] {
        // `detach` alone leaves a leaf that requires a gradient tracked.
        let constant = |moment: Tensor<B, 1>| moment.detach().set_require_grad(false);
        [self.mean, self.variance]
            .map(|moment| primitive(cast(constant(moment), wide(input.dtype()))))
    }
}
