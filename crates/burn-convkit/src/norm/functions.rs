//! Normalisations as functions.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Op;
use convkit_geometry::norm::{NormRequest, Sets};

use super::options::NormOptions;
use crate::ConvkitBackend;
use crate::call::Call;
use crate::flat::cast;
use crate::operands::{or_panic, primitive, require_same_device, tensor, wide};

/// What a batch normalisation subtracts and divides by. Neither gets or gives a gradient.
#[derive(Clone, Debug)]
pub struct Moments<B: Backend> {
    /// `[channels]`.
    pub mean: Tensor<B, 1>,
    /// `[channels]`: the mean of the squared deviations.
    pub variance: Tensor<B, 1>,
}

/// `activation((x - mean) / sqrt(variance + epsilon) * gamma + beta)`, with a mean and a variance
/// for each of `groups` runs of channels in each batch item.
///
/// One group for each channel is instance normalisation.
///
/// # Shapes
///
/// - `input` and result: `[batch, channels, ..]`
/// - `gamma`, `beta`: `[channels]`
///
/// # Panics
///
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
#[track_caller]
pub fn group_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    groups: usize,
    options: NormOptions,
) -> Tensor<B, D> {
    Norm::new(options.request(Sets::Groups(groups)), input, [gamma, beta], None)
        .finish(Call::try_run)
        .0
}

/// As [`group_norm`], with a mean and a variance for each channel over the whole batch. Returns
/// those too, in f32 for a half type. Sparse features are `[sites, channels]`.
#[track_caller]
pub fn batch_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> (Tensor<B, D>, Moments<B>) {
    let (output, moments) = Norm::new(options.request(Sets::Channels), input, [gamma, beta], None)
        .finish(Call::try_run);
    (output, Moments::parted(moments))
}

/// As [`batch_norm`], with given `moments` of any float type: for inference, or a frozen layer.
#[track_caller]
pub fn batch_norm_fixed<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    moments: Moments<B>,
    options: NormOptions,
) -> Tensor<B, D> {
    Norm::new(options.request(Sets::Fixed), input, [gamma, beta], Some(moments))
        .finish(Call::try_run)
        .0
}

impl<B: Backend> Moments<B> {
    pub(crate) fn parted(both: FloatTensor<B>) -> Self {
        let both = tensor::<B, 1>(both).detach();
        let channels = both.dims()[0] / 2;
        Self {
            mean: both.clone().narrow(0, 0, channels),
            variance: both.narrow(0, channels, channels),
        }
    }
}

/// Runs a call, on the kernels or on the generic path.
pub(crate) type Run<B> = fn(Call<B>) -> Result<FloatTensor<B>, String>;

/// A checked call, which lacks its last operand unless the moments were given.
pub(crate) struct Norm<B: Backend> {
    call: Call<B>,
    find_moments: Option<Call<B>>,
}

impl<B: Backend> Norm<B> {
    #[track_caller]
    pub(crate) fn new<const D: usize>(
        request: NormRequest,
        input: Tensor<B, D>,
        [gamma, beta]: [Tensor<B, 1>; 2],
        given: Option<Moments<B>>,
    ) -> Self {
        let operator = request.operator();
        let given = given
            .map(|Moments { mean, variance }| [("the mean", mean), ("the variance", variance)]);
        let named = given.iter().flatten().map(|(name, values)| (*name, values));
        let lens: Vec<_> = [("gamma", &gamma), ("beta", &beta)]
            .into_iter()
            .chain(named)
            .map(|(name, values)| (name, values.dims()[0]))
            .collect();
        let geometry = or_panic(request.geometry(&input.dims(), &lens));
        let input = primitive(input);
        let find_moments = given
            .is_none()
            .then(|| Call::new(operator, Op::Moments(geometry.clone()), input.clone(), []));
        let parameters = [("gamma", Some(primitive(gamma))), ("beta", Some(primitive(beta)))];
        let mut call = Call::new(operator, Op::Norm(geometry), input.clone(), parameters);
        if let Some(given) = given {
            let widened = given.map(|(_, values)| cast(values.detach(), wide(input.dtype())));
            for values in &widened {
                require_same_device::<B>(
                    operator,
                    &input,
                    "given moment",
                    &primitive(values.clone()),
                );
            }
            call.operands.push(primitive(Tensor::cat(widened.into(), 0)));
        }
        Self { call, find_moments }
    }

    /// The result and the moments, with each step done by `run`.
    #[track_caller]
    pub(crate) fn finish<const D: usize>(mut self, run: Run<B>) -> (Tensor<B, D>, FloatTensor<B>) {
        if let Some(find_moments) = self.find_moments {
            self.call.operands.push(or_panic(run(find_moments)));
        }
        let moments = self.call.operands[self.call.operands.len() - 1].clone();
        (tensor(or_panic(run(self.call))), moments)
    }
}
