//! Options of the convolution functions.

use burn::tensor::ops as burn_ops;
use convkit_geometry::conv::{ConvGeometry, ConvRequest};
use convkit_geometry::{ShapeError, Window};

use crate::sliding::{Padding, Sliding, sliding_builders};
use crate::{Algorithm, ConvkitBackend};

/// Either kind of options, with the number of axes erased.
pub(crate) struct Request {
    pub shapes: ConvRequest,
    pub algorithm: Algorithm,
}

impl Request {
    /// With a forced algorithm applied.
    pub(crate) fn geometry(
        &self,
        input: &[usize],
        weight: &[usize],
        bias: Option<usize>,
    ) -> Result<ConvGeometry, ShapeError> {
        self.algorithm.force(self.shapes.operator, self.shapes.geometry(input, weight, bias)?)
    }

    /// Checks all that is known before there is an input.
    pub(crate) fn weight_shape(
        &self,
        channels: [usize; 2],
        kernel: &[usize],
    ) -> Result<Vec<usize>, ShapeError> {
        let weight = self.shapes.weight_shape(channels, kernel)?;
        // Only the windows decide whether an algorithm applies, so any input that fits will do.
        let windows = self
            .shapes
            .windows
            .iter()
            .map(|&window| Window { padding: convkit_geometry::Padding::Same, ..window });
        let shapes = ConvRequest { windows: windows.collect(), ..self.shapes.clone() };
        let input = [vec![channels[0]], vec![1; kernel.len()]].concat();
        Self { shapes, ..*self }.geometry(&input, &weight, None).map(|_| weight)
    }
}

/// The methods that both kinds of options have.
macro_rules! conv_methods {
    () => {
        /// Stride 1, dilation 1, no padding and one group.
        pub fn new() -> Self {
            Self::default()
        }

        sliding_builders!();

        /// Splits the channels into this many independent groups.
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
            let request = self.request();
            let shape =
                request.geometry(&input, &weight, None)?.result_shape(request.shapes.pass());
            Ok(std::array::from_fn(|axis| shape[axis]))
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
}

impl<const N: usize> Default for ConvOptions<N> {
    fn default() -> Self {
        Self { sliding: Sliding::default(), groups: 1, algorithm: Algorithm::Auto }
    }
}

impl<const N: usize> ConvOptions<N> {
    conv_methods!();

    /// Sets the [`Algorithm`].
    pub fn with_algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = algorithm;
        self
    }

    /// The algorithm that backend `B` runs for an input and a weight of these shapes; never `Auto`.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn algorithm_for<B: ConvkitBackend>(
        &self,
        input: &[usize],
        weight: &[usize],
    ) -> Result<Algorithm, ShapeError> {
        Ok(Algorithm::of(
            &self.algorithm.settle::<B>(self.request().geometry(input, weight, None)?),
        ))
    }

    pub(crate) fn request(&self) -> Request {
        let operator = ["conv", "conv1d", "conv2d", "conv3d"].get(N).unwrap_or(&"conv");
        let shapes = ConvRequest {
            operator,
            windows: self.sliding.windows(),
            groups: self.groups,
            output_padding: None,
        };
        Request { shapes, algorithm: self.algorithm }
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

    /// Lengthens the end of each output axis, as PyTorch's `output_padding` does. [`Padding::Same`]
    /// then crops as much more, so the output stays `input * stride` long, as in ONNX.
    pub fn with_padding_out(mut self, padding_out: [usize; N]) -> Self {
        self.padding_out = padding_out;
        self
    }

    pub(crate) fn request(&self) -> Request {
        let operator = if N == 3 { "conv_transpose3d" } else { "conv_transpose" };
        let shapes = ConvRequest {
            output_padding: Some(self.padding_out.to_vec()),
            operator,
            windows: self.sliding.windows(),
            groups: self.groups,
        };
        Request { shapes, algorithm: Algorithm::Gemm }
    }
}

impl<const N: usize> From<burn_ops::ConvTransposeOptions<N>> for ConvTransposeOptions<N> {
    fn from(options: burn_ops::ConvTransposeOptions<N>) -> Self {
        let burn_ops::ConvTransposeOptions { stride, padding, padding_out, dilation, groups } =
            options;
        Self { sliding: Sliding { stride, dilation, padding: padding.into() }, groups, padding_out }
    }
}
