//! The transposed convolution layer.

use burn::module::Param;
use burn::nn::Initializer;
use burn::nn::conv::ConvTranspose3dRecord;
use burn::prelude::*;
use convkit_geometry::ShapeError;

use super::config::config;
use super::conv_parameters;
use super::padding::PaddingConfig3d;
use super::parameters::{Parameters, default_initializer};
use super::weighted_module::weighted_module;
use crate::backend::ConvkitBackend;
use crate::conv::options::ConvTransposeOptions;
use crate::conv::then::Then;

config! {
    /// Builds a [`ConvTranspose3d`].
    ConvTranspose3dConfig,
    required {
        /// Input and output channels.
        channels: [usize; 2],
        /// Taps along each axis.
        kernel_size: [usize; 3],
    }
    optional {
        /// Outputs between neighbouring inputs. Default: 1.
        stride: [usize; 3] = [1; 3] => with_stride([usize; 3]),
        /// The step between neighbouring taps. Default: 1.
        dilation: [usize; 3] = [1; 3] => with_dilation([usize; 3]),
        /// Independent groups of channels. Default: 1.
        groups: usize = 1 => with_groups(usize),
        /// Outputs cropped from the ends of each axis. Default: none.
        padding: PaddingConfig3d = PaddingConfig3d::Valid => with_padding(impl Into<PaddingConfig3d>),
        /// Outputs added to the end of each axis. Default: none.
        padding_out: [usize; 3] = [0; 3] => with_padding_out([usize; 3]),
        /// Whether to learn a bias. Default: yes.
        bias: bool = true => with_bias(bool),
        /// How parameters start. Default: Kaiming uniform, as in Burn and PyTorch.
        initializer: Initializer = default_initializer() => with_initializer(Initializer),
    }
}

/// A transposed 3D convolution.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::ConvTranspose3dConfig;
///
/// let device = Default::default();
/// let up = ConvTranspose3dConfig::new([8, 4], [2; 3]).with_stride([2; 3]).init::<Flex>(&device);
/// let features = Tensor::<Flex, 5>::ones([1, 8, 3, 4, 5], &device);
/// assert_eq!(up.forward(features).dims(), [1, 4, 6, 8, 10]);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConvTranspose3d<B: Backend> {
    /// `[channels_in, channels_out / groups, kernel_size..]`.
    pub weight: Param<Tensor<B, 5>>,
    /// `[channels_out]`.
    pub bias: Option<Param<Tensor<B, 1>>>,
    /// Outputs between neighbouring inputs.
    pub stride: [usize; 3],
    /// Taps along each axis.
    pub kernel_size: [usize; 3],
    /// The step between neighbouring taps.
    pub dilation: [usize; 3],
    /// Independent groups of channels.
    pub groups: usize,
    /// Outputs cropped from the ends of each axis.
    pub padding: PaddingConfig3d,
    /// Outputs added to the end of each axis.
    pub padding_out: [usize; 3],
    /// Input and output channels.
    pub channels: [usize; 2],
}

weighted_module! {
    layer: ConvTranspose3d,
    settings: [stride, kernel_size, dilation, groups, padding, padding_out, channels],
    record: ConvTranspose3dRecord,
    empty_entries: [stride, kernel_size, dilation, groups, padding, padding_out, channels],
    container: |_| "Struct:ConvTranspose3d",
}

/// The options of a config or a layer, but for the paddings, which the parameters do not depend on.
fn unpadded(stride: [usize; 3], dilation: [usize; 3], groups: usize) -> ConvTransposeOptions<3> {
    ConvTransposeOptions::new().with_stride(stride).with_dilation(dilation).with_groups(groups)
}

impl ConvTranspose3dConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a size, stride or dilation is 0, or the groups do not divide the channels.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> ConvTranspose3d<B> {
        let Self { channels, kernel_size, stride, dilation, groups, padding, padding_out, .. } =
            *self;
        let request = unpadded(stride, dilation, groups).request();
        let shapes = conv_parameters::shapes(&request, channels, &kernel_size, self.bias);
        let Parameters { weight, bias } = shapes.init(&self.initializer, device);
        ConvTranspose3d {
            weight,
            bias,
            stride,
            kernel_size,
            dilation,
            groups,
            padding,
            padding_out,
            channels,
        }
    }
}

impl<B: Backend> ConvTranspose3d<B> {
    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; D], ShapeError> {
        self.options().output_shape(input, self.weight.lazy_shape().dims::<5>())
    }

    fn options(&self) -> ConvTransposeOptions<3> {
        unpadded(self.stride, self.dilation, self.groups)
            .with_padding(self.padding)
            .with_padding_out(self.padding_out)
    }
}

impl<B: ConvkitBackend> ConvTranspose3d<B> {
    /// Applies the transposed convolution to `input`, and adds the bias.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels_in, depth, height, width]`, or without `batch`
    /// - result: the same axes, with `channels_out` and the lengths of [`Self::output_shape`]
    ///
    /// # Panics
    ///
    /// If the input does not fit the layer, differs from its parameters in type or device, or
    /// is too large for the device.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.forward_fused(input, Then::new())
    }

    /// `activation(self.forward(input) + residual)`, as one operator. [`Then`] has an example.
    ///
    /// # Panics
    ///
    /// As [`Self::forward`], or if the residual has another shape, type or device than the result.
    #[track_caller]
    pub fn forward_fused<const D: usize>(
        &self,
        input: Tensor<B, D>,
        then: Then<B, D>,
    ) -> Tensor<B, D> {
        let request = self.options().request();
        conv_parameters::forward(&request, &self.weight, self.bias.as_ref(), input, then)
    }
}
