//! The transposed convolution layers, which differ only in their number of axes.

use burn::module::Param;
use burn::nn::Initializer;
use burn::nn::conv::{ConvTranspose1dRecord, ConvTranspose2dRecord, ConvTranspose3dRecord};
use burn::prelude::*;
use convkit_geometry::ShapeError;

use super::config::config;
use super::conv_parameters;
use super::padding::PaddingConfig3d;
use super::parameters::{Parameters, default_initializer};
use super::per_axis::PerAxis;
use super::weighted_module::weighted_module;
use crate::backend::{ConvkitBackend, Memo};
use crate::conv::options::ConvTransposeOptions;
use crate::sliding::Padding;
use crate::then::Then;

/// The options of a config or a layer, but for the paddings, which the parameters do not depend on.
fn unpadded<const N: usize>(
    stride: impl PerAxis<usize, N>,
    dilation: impl PerAxis<usize, N>,
    groups: usize,
) -> ConvTransposeOptions<N> {
    ConvTransposeOptions::new()
        .with_stride(stride.per_axis())
        .with_dilation(dilation.per_axis())
        .with_groups(groups)
}

/// Declares a layer and its config.
///
/// - `padding` is that option's type and its default, and `as_padding` makes a [`Padding`] of it.
/// - `lengths` is the type of an option for each axis, and `ones` and `zeros` are values of it.
/// - `rank` is that of the weight, and `axis_names` is for the docs.
macro_rules! conv_transpose_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        record: $record:ident,
        padding: $padding:ty = $no_padding:expr,
        padding_argument: $padding_argument:ty,
        as_padding: $as_padding:expr,
        lengths: $lengths:ty,
        ones: $ones:expr,
        zeros: $zeros:expr,
        axes: $axes:literal,
        rank: $rank:literal,
        axis_names: $axis_names:literal,
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`].")]
            $config,
            required {
                /// Input and output channels.
                channels: [usize; 2],
                /// Taps along each axis.
                kernel_size: $lengths,
            }
            optional {
                /// Outputs between neighbouring inputs. Default: 1.
                stride: $lengths = $ones => with_stride($lengths),
                /// The step between neighbouring taps. Default: 1.
                dilation: $lengths = $ones => with_dilation($lengths),
                /// Independent groups of channels. Default: 1.
                groups: usize = 1 => with_groups(usize),
                /// Outputs cropped from the ends of each axis. Default: none.
                padding: $padding = $no_padding => with_padding($padding_argument),
                /// Outputs added to the end of each axis. Default: none.
                padding_out: $lengths = $zeros => with_padding_out($lengths),
                /// Whether to learn a bias. Default: yes.
                bias: bool = true => with_bias(bool),
                /// How parameters start. Default: Kaiming uniform, as in Burn and PyTorch.
                initializer: Initializer = default_initializer() => with_initializer(Initializer),
            }
        }

        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $layer<B: Backend> {
            /// `[channels_in, channels_out / groups, kernel_size..]`.
            pub weight: Param<Tensor<B, $rank>>,
            /// `[channels_out]`.
            pub bias: Option<Param<Tensor<B, 1>>>,
            /// Outputs between neighbouring inputs.
            pub stride: $lengths,
            /// Taps along each axis.
            pub kernel_size: $lengths,
            /// The step between neighbouring taps.
            pub dilation: $lengths,
            /// Independent groups of channels.
            pub groups: usize,
            /// Outputs cropped from the ends of each axis.
            pub padding: $padding,
            /// Outputs added to the end of each axis.
            pub padding_out: $lengths,
            /// Input and output channels.
            pub channels: [usize; 2],
            pub(super) memo: Memo,
        }

        weighted_module! {
            layer: $layer,
            settings: [stride, kernel_size, dilation, groups, padding, padding_out, channels],
            memo: memo,
            record: $record,
            empty_entries: [stride, kernel_size, dilation, groups, padding, padding_out, channels],
            container: |_| concat!("Struct:", stringify!($layer)),
        }

        impl $config {
            /// A layer with fresh parameters.
            ///
            /// # Panics
            ///
            /// If a size, stride or dilation is 0, or the groups do not divide the channels.
            #[track_caller]
            pub fn init<B: Backend>(&self, device: &B::Device) -> $layer<B> {
                let Self { channels, kernel_size, stride, dilation, groups, padding, padding_out, .. } =
                    *self;
                let request = unpadded(stride, dilation, groups).request();
                let shapes = conv_parameters::shapes(&request, channels, &kernel_size.per_axis(), self.bias);
                let Parameters { weight, bias } = shapes.init(&self.initializer, device);
                $layer {
                    weight,
                    bias,
                    stride,
                    kernel_size,
                    dilation,
                    groups,
                    padding,
                    padding_out,
                    channels,
                    memo: Memo::default(),
                }
            }
        }

        impl<B: Backend> $layer<B> {
            /// The shape that `forward` gives for an input of this shape.
            ///
            /// # Errors
            ///
            /// With the message that `forward` would panic with.
            pub fn output_shape<const D: usize>(
                &self,
                input: [usize; D],
            ) -> Result<[usize; D], ShapeError> {
                self.options().output_shape(input, self.weight.lazy_shape().dims::<$rank>())
            }

            pub(super) fn options(&self) -> ConvTransposeOptions<$axes> {
                unpadded(self.stride, self.dilation, self.groups)
                    .with_padding($as_padding(self.padding))
                    .with_padding_out(self.padding_out.per_axis())
            }
        }

        impl<B: ConvkitBackend> $layer<B> {
            conv_parameters::forward_methods! {
                /// Applies the transposed convolution to `input`, and adds the bias.
                $axis_names
            }
        }
    };
}

conv_transpose_layer! {
    /// A transposed 1D convolution. It can also take its input in chunks: see
    /// [`ConvTranspose1dState`](super::ConvTranspose1dState).
    layer: ConvTranspose1d,
    config: ConvTranspose1dConfig,
    record: ConvTranspose1dRecord,
    padding: usize = 0,
    padding_argument: usize,
    as_padding: |amount| Padding::from([(amount, amount)]),
    lengths: usize,
    ones: 1,
    zeros: 0,
    axes: 1,
    rank: 3,
    axis_names: "length",
}

conv_transpose_layer! {
    /// A transposed 2D convolution.
    layer: ConvTranspose2d,
    config: ConvTranspose2dConfig,
    record: ConvTranspose2dRecord,
    padding: [usize; 2] = [0; 2],
    padding_argument: [usize; 2],
    as_padding: Padding::from,
    lengths: [usize; 2],
    ones: [1; 2],
    zeros: [0; 2],
    axes: 2,
    rank: 4,
    axis_names: "height, width",
}

conv_transpose_layer! {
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
    layer: ConvTranspose3d,
    config: ConvTranspose3dConfig,
    record: ConvTranspose3dRecord,
    padding: PaddingConfig3d = PaddingConfig3d::Valid,
    padding_argument: impl Into<PaddingConfig3d>,
    as_padding: Padding::from,
    lengths: [usize; 3],
    ones: [1; 3],
    zeros: [0; 3],
    axes: 3,
    rank: 5,
    axis_names: "depth, height, width",
}
