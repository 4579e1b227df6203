//! Options of the convolution functions.

use burn::tensor::ops as burn_ops;
use convkit_geometry::ShapeError;
use convkit_geometry::conv::ConvRequest;
use convkit_geometry::resample::PaddingMode;

use super::algorithm::Algorithm;
use super::request::Request;
use crate::backend::ConvkitBackend;
use crate::sliding::{Sliding, sliding_builders};

/// The methods that both kinds of options have.
macro_rules! conv_methods {
    () => {
        /// Stride 1, dilation 1, no padding and one group.
        pub fn new() -> Self {
            Self::default()
        }

        sliding_builders!();

        /// Splits the channels into this many independent groups.
        #[must_use]
        pub fn with_groups(mut self, groups: usize) -> Self {
            self.groups = groups;
            self
        }

        /// The shape of the result, for an input and a weight of these shapes.
        ///
        /// # Errors
        ///
        /// With the message that the operator would panic with.
        pub fn output_shape<const D: usize, const W: usize>(
            &self,
            input: [usize; D],
            weight: [usize; W],
        ) -> Result<[usize; D], ShapeError> {
            self.request().output_shape(input, &weight)
        }
    };
}

/// Options of a convolution over `N` spatial axes. Burn's `ConvOptions` convert to these.
///
/// Each output axis is `(before + input + after - dilation * (kernel - 1) - 1) / stride + 1` long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvOptions<const N: usize> {
    sliding: Sliding<N>,
    groups: usize,
    algorithm: Algorithm,
    padding_mode: PaddingMode,
}

impl<const N: usize> Default for ConvOptions<N> {
    fn default() -> Self {
        Self {
            sliding: Sliding::default(),
            groups: 1,
            algorithm: Algorithm::Auto,
            padding_mode: PaddingMode::Zeros,
        }
    }
}

impl<const N: usize> ConvOptions<N> {
    conv_methods!();

    /// Sets what the padding holds.
    #[must_use]
    pub fn with_padding_mode(mut self, padding_mode: PaddingMode) -> Self {
        self.padding_mode = padding_mode;
        self
    }

    /// Sets the [`Algorithm`].
    #[must_use]
    pub fn with_algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = algorithm;
        self
    }

    /// The algorithm that the backend runs for an input and a weight of these shapes; never `Auto`.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn algorithm_for<B: ConvkitBackend>(
        &self,
        // On Burn 0.22: device: &burn::tensor::Device,
        input: &[usize],
        weight: &[usize],
    ) -> Result<Algorithm, ShapeError> {
        // Only on Burn 0.21.
        let choices = B::CONVKIT_CHOICES;
        // On Burn 0.22: let choices = crate::backend::Runner::kernels().choices_on(device);
        let geometry = self.request().geometry(choices, input, weight, None)?;
        Ok(Algorithm::of(&geometry))
    }

    pub(crate) fn request(&self) -> Request {
        let operator = match N {
            1 => "conv1d",
            2 => "conv2d",
            3 => "conv3d",
            _ => "conv",
        };
        let shapes = ConvRequest {
            operator,
            windows: self.sliding.windows(),
            groups: self.groups,
            output_padding: None,
        };
        Request { shapes, algorithm: self.algorithm, padding_mode: self.padding_mode }
    }
}

impl<const N: usize> From<burn_ops::ConvOptions<N>> for ConvOptions<N> {
    fn from(
        burn_ops::ConvOptions { stride, padding, dilation, groups }: burn_ops::ConvOptions<N>,
    ) -> Self {
        Self::new()
            .with_stride(stride)
            .with_padding(padding)
            .with_dilation(dilation)
            .with_groups(groups)
    }
}

/// Options of a transposed convolution over `N` spatial axes. Burn's `ConvTransposeOptions` convert
/// to these.
///
/// Each output axis is
/// `(input - 1) * stride + dilation * (kernel - 1) + 1 + padding_out - before - after` long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvTransposeOptions<const N: usize> {
    sliding: Sliding<N>,
    groups: usize,
    padding_out: [usize; N],
}

impl<const N: usize> Default for ConvTransposeOptions<N> {
    fn default() -> Self {
        Self { sliding: Sliding::default(), groups: 1, padding_out: [0; N] }
    }
}

impl<const N: usize> ConvTransposeOptions<N> {
    conv_methods!();

    /// Lengthens the end of each output axis, as PyTorch's `output_padding` does. With
    /// [`Padding::Same`](crate::ops::Padding::Same), that many more outputs are cropped, so the
    /// output stays `input * stride` long, as in ONNX.
    #[must_use]
    pub fn with_padding_out(mut self, padding_out: [usize; N]) -> Self {
        self.padding_out = padding_out;
        self
    }

    pub(crate) fn request(&self) -> Request {
        let operator = match N {
            1 => "conv_transpose1d",
            2 => "conv_transpose2d",
            3 => "conv_transpose3d",
            _ => "conv_transpose",
        };
        let shapes = ConvRequest {
            output_padding: Some(self.padding_out.to_vec()),
            operator,
            windows: self.sliding.windows(),
            groups: self.groups,
        };
        Request { shapes, algorithm: Algorithm::Gemm, padding_mode: PaddingMode::Zeros }
    }
}

impl<const N: usize> From<burn_ops::ConvTransposeOptions<N>> for ConvTransposeOptions<N> {
    fn from(options: burn_ops::ConvTransposeOptions<N>) -> Self {
        let burn_ops::ConvTransposeOptions { stride, padding, padding_out, dilation, groups } =
            options;
        Self { sliding: Sliding { stride, dilation, padding: padding.into() }, groups, padding_out }
    }
}
