//! The transposed convolution layer.

use burn::module::Param;
use burn::nn::Initializer;
use burn::nn::conv::ConvTranspose3dRecord;
use burn::prelude::*;

use super::{PaddingConfig3d, default_initializer};
use crate::operands::or_panic;
use crate::ops::{self, ConvTransposeOptions};
use crate::{ConvkitBackend, ShapeError};

config! {
    /// Builds a [`ConvTranspose3d`].
    ConvTranspose3dConfig {
        /// Input and output channels.
        channels: [usize; 2],
        /// Taps along each axis.
        kernel_size: [usize; 3],
    } options {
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

weighted_module!(ConvTranspose3d as ConvTranspose3dRecord {
    stride, kernel_size, dilation, groups, padding, padding_out, channels;
});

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
        let options = ConvTransposeOptions::new()
            .with_stride(stride)
            .with_dilation(dilation)
            .with_groups(groups);
        let shape = or_panic(options.request().weight_shape(channels, &kernel_size));
        // Burn and PyTorch take the fan-in from the weight's second axis here too.
        let taps: usize = kernel_size.iter().product();
        let [fan_out, fan_in] = channels.map(|channels| Some(channels / groups * taps));
        let weight = self.initializer.init_with(shape, fan_in, fan_out, device);
        let bias =
            self.bias.then(|| self.initializer.init_with([channels[1]], fan_in, fan_out, device));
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
        let options =
            ConvTransposeOptions::new().with_stride(self.stride).with_dilation(self.dilation);
        options
            .with_groups(self.groups)
            .with_padding(self.padding)
            .with_padding_out(self.padding_out)
    }
}

impl<B: ConvkitBackend> ConvTranspose3d<B> {
    /// Applies [`ops::conv_transpose3d`], which gives the shapes and the panics.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        ops::conv_transpose3d(
            input,
            self.weight.val(),
            self.bias.as_ref().map(Param::val),
            self.options(),
        )
    }
}
