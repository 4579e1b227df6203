//! The sparse convolution layers.

use burn::module::Param;
use burn::nn::Initializer;
use burn::prelude::*;
use burn::record::Record;
use convkit_geometry::internal;
use convkit_geometry::limits::require_weight;

use super::default_initializer;
use crate::ConvkitBackend;
use crate::operands::or_panic;
use crate::ops::sparse_conv;
use crate::sparse::{KernelMap, Sites, SparseError, SparseTensor, Window};

/// The names by which visitors and burn-store's adapters know the layers.
const CONV: &str = "Struct:SparseConv";
const POINTWISE_CONV: &str = "Struct:PointwiseSparseConv";
const TRANSPOSED_CONV: &str = "Struct:SparseConvTranspose";

/// What a weight's shape does not say about its layer, and an spconv checkpoint depends on.
#[cfg(feature = "store")]
#[derive(Clone, Default)]
pub(crate) struct Kernel {
    pub size: Vec<usize>,
    /// Of one tap and stride 1.
    pub is_pointwise: bool,
}

#[cfg(feature = "store")]
thread_local! {
    /// A visitor is told only a layer's name, and that cannot carry the kernel: users' adapters and
    /// filters match it exactly.
    static VISITED_KERNEL: std::cell::RefCell<Kernel> = Default::default();
}

#[cfg(feature = "store")]
pub(crate) fn is_sparse_conv(container: &str) -> bool {
    [CONV, POINTWISE_CONV, TRANSPOSED_CONV].contains(&container)
}

/// The kernel of the sparse convolution that a visitor on this thread is in.
#[cfg(feature = "store")]
pub(crate) fn visited_kernel() -> Kernel {
    VISITED_KERNEL.with_borrow(Kernel::clone)
}

/// What a [`SparseConv`] or a [`SparseConvTranspose`] saves.
#[derive(Record)]
pub struct SparseConvRecord<B: Backend> {
    /// `[taps, channels_in, channels_out]`.
    pub weight: Param<Tensor<B, 3>>,
    /// `[channels_out]`.
    pub bias: Option<Param<Tensor<B, 1>>>,
}

macro_rules! sparse_layer {
    ($(#[$doc:meta])* $layer:ident, $config:ident, fan_in: $fan_in:literal) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`]. [`Window`] explains its geometry.")]
            $config {
                /// Input and output channels.
                channels: [usize; 2],
                /// Taps along each of 1 to 4 axes.
                kernel_size: Vec<usize> as impl Into<Vec<usize>>,
            } options {
                /// The ratio of the coarser tensor stride to the finer. Default, or empty: 1.
                stride: Vec<usize> = Vec::new() => with_stride(impl Into<Vec<usize>>),
                /// The step between neighbouring taps. Default, or empty: 1.
                dilation: Vec<usize> = Vec::new() => with_dilation(impl Into<Vec<usize>>),
                /// Before and after each axis, for spconv's rule. Default, or empty: MinkowskiEngine's.
                padding: Vec<(usize, usize)> = Vec::new() => with_padding(impl Into<Vec<(usize, usize)>>),
                /// Whether to learn a bias. Default: no, as in MinkowskiEngine.
                bias: bool = false => with_bias(bool),
                /// How parameters start. Default: uniform, as in MinkowskiEngine.
                initializer: Initializer = default_initializer() => with_initializer(Initializer),
            }
        }

        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $layer<B: Backend> {
            /// `[taps, channels_in, channels_out]`, with the taps' first axis fastest.
            pub weight: Param<Tensor<B, 3>>,
            /// `[channels_out]`.
            pub bias: Option<Param<Tensor<B, 1>>>,
            kernel_size: Vec<usize>,
            window: Window,
        }

        weighted_module!($layer as SparseConvRecord { ; kernel_size, window }, $layer::begin_visit);

        impl<B: Backend> $layer<B> {
            /// Gives the layer's name, and leaves its kernel for the visitor to find.
            fn begin_visit(&self) -> &'static str {
                #[cfg(feature = "store")]
                VISITED_KERNEL.set(Kernel {
                    size: self.kernel_size.clone(),
                    is_pointwise: internal::is_pointwise(&self.window),
                });
                self.container()
            }
        }

        impl $config {
            /// A layer with fresh parameters.
            ///
            /// # Panics
            ///
            /// If a size is 0 or past its limit, or the options have different numbers of axes.
            #[track_caller]
            pub fn init<B: Backend>(&self, device: &B::Device) -> $layer<B> {
                let window = window(&self.kernel_size, &self.stride, &self.dilation, &self.padding);
                let taps = or_panic(internal::tap_count(&window));
                let [inputs, outputs] = self.channels;
                let fits = require_weight(&[taps, inputs, outputs], self.channels);
                or_panic(fits.map_err(|problem| format!("{}: {problem}", stringify!($layer))));
                let [fan_in, fan_out] = [$fan_in, 1 - $fan_in].map(|side: usize| Some(taps * self.channels[side]));
                let weight = self.initializer.init_with([taps, inputs, outputs], fan_in, fan_out, device);
                let bias = self.bias.then(|| self.initializer.init_with([outputs], fan_in, fan_out, device));
                $layer { weight, bias, kernel_size: self.kernel_size.clone(), window }
            }
        }

        impl<B: ConvkitBackend> $layer<B> {
            fn apply_map(&self, input: &SparseTensor<B>, map: KernelMap) -> Result<SparseTensor<B>, SparseError> {
                input.through(map, |features, map| sparse_conv(features, map, self.weight.val(), self.bias.as_ref().map(Param::val)))
            }
        }
    };
}

pub(super) fn window(
    kernel_size: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
) -> Window {
    let or_ones = |values: &[usize]| {
        if values.is_empty() { vec![1; kernel_size.len()] } else { values.to_vec() }
    };
    let window =
        Window::new(kernel_size).with_stride(or_ones(stride)).with_dilation(or_ones(dilation));
    if padding.is_empty() { window } else { window.with_padding(padding) }
}

sparse_layer! {
    /// A sparse convolution: submanifold at stride 1, otherwise onto a coarser set.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::SparseConvConfig;
    /// use burn_convkit::sparse::{Merge, SparseTensor, Voxels};
    ///
    /// let device = Default::default();
    /// let voxels = Voxels::from_points(&[[[0.01, 0.0, 0.0], [0.02, 0.0, 0.0], [0.3, 0.0, -0.1]]], [0.1; 3])?;
    /// let cloud = SparseTensor::<Flex>::from_points(&voxels, Tensor::ones([3, 1], &device), Merge::Mean)?;
    /// let conv = SparseConvConfig::new([1, 8], [3; 3]).init(&device);
    /// assert_eq!(conv.forward(&cloud)?.to_points(&voxels)?.dims(), [3, 8]);
    /// # Ok::<(), burn_convkit::sparse::SparseError>(())
    /// ```
    SparseConv, SparseConvConfig, fan_in: 0
}

sparse_layer! {
    /// A transposed sparse convolution, onto a finer set.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::SparseConvTransposeConfig;
    /// use burn_convkit::sparse::{Grid, Sites, SparseTensor};
    ///
    /// let device = Default::default();
    /// let sites = Sites::new(&[0, -4, 0, 0], Grid::new(1).with_stride([2]))?;
    /// let coarse = SparseTensor::<Flex>::new(sites, Tensor::ones([2, 8], &device))?;
    /// let up = SparseConvTransposeConfig::new([8, 4], [2]).with_stride([2]).init(&device);
    /// assert_eq!(up.generate(&coarse)?.sites().coordinates(), [0, -4, 0, -3, 0, 0, 0, 1]);
    /// # Ok::<(), burn_convkit::sparse::SparseError>(())
    /// ```
    SparseConvTranspose, SparseConvTransposeConfig, fan_in: 1
}

impl<B: Backend> SparseConv<B> {
    fn container(&self) -> &'static str {
        if internal::is_pointwise(&self.window) { POINTWISE_CONV } else { CONV }
    }
}

impl<B: Backend> SparseConvTranspose<B> {
    fn container(&self) -> &'static str {
        TRANSPOSED_CONV
    }
}

/// Errors are those of [`KernelMap::conv`] and [`sparse_conv`].
impl<B: ConvkitBackend> SparseConv<B> {
    /// Convolves onto the sites that the window gives.
    pub fn forward(&self, input: &SparseTensor<B>) -> Result<SparseTensor<B>, SparseError> {
        self.apply_map(input, KernelMap::conv(input.sites(), &self.window, None)?)
    }

    /// Convolves onto `target`.
    pub fn forward_onto(
        &self,
        input: &SparseTensor<B>,
        target: &Sites,
    ) -> Result<SparseTensor<B>, SparseError> {
        self.apply_map(input, KernelMap::conv(input.sites(), &self.window, Some(target))?)
    }
}

/// Errors are those of [`KernelMap::conv_transpose`] and [`sparse_conv`].
impl<B: ConvkitBackend> SparseConvTranspose<B> {
    /// Convolves onto `target`: in a U-Net, the sites of the skip connection.
    pub fn forward(
        &self,
        input: &SparseTensor<B>,
        target: &Sites,
    ) -> Result<SparseTensor<B>, SparseError> {
        self.apply_map(input, KernelMap::conv_transpose(input.sites(), &self.window, Some(target))?)
    }

    /// Convolves onto every site that a tap reaches.
    pub fn generate(&self, input: &SparseTensor<B>) -> Result<SparseTensor<B>, SparseError> {
        self.apply_map(input, KernelMap::conv_transpose(input.sites(), &self.window, None)?)
    }
}
