//! The sparse convolution layers.

use burn::module::Param;
use burn::nn::Initializer;
use burn::prelude::*;
use burn::record::Record;
use convkit_geometry::internal;
use convkit_geometry::limits::require_weight;
use convkit_geometry::sparse::{Sites, SparseError, Window};

use super::config::config;
use super::parameters::{ParameterShapes, Parameters, default_initializer};
use super::sparse_window::window_methods;
use super::weighted_module::weighted_module;
use crate::backend::ConvkitBackend;
use crate::operands::or_panic;
use crate::sparse::functions::sparse_conv;
use crate::sparse::kernel_map::KernelMap;
use crate::sparse::prepare::prepare_conv;
use crate::sparse::tensor::SparseTensor;

/// The names by which visitors and burn-store's adapters know the layers.
const CONV: &str = "Struct:SparseConv";
const POINTWISE_CONV: &str = "Struct:PointwiseSparseConv";
const TRANSPOSED_CONV: &str = "Struct:SparseConvTranspose";

/// What loading an spconv checkpoint must know of a layer, beyond its weight's shape.
#[cfg(feature = "store")]
#[derive(Clone, Default)]
pub(crate) struct Kernel {
    pub size: Vec<usize>,
    /// Whether it has one tap and stride 1.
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

// Only on Burn 0.21.
/// What a [`SparseConv`] or a [`SparseConvTranspose`] saves.
#[derive(Record)]
pub struct SparseConvRecord<B: Backend> {
    /// `[taps, channels_in, channels_out]`.
    pub weight: Param<Tensor<B, 3>>,
    /// `[channels_out]`.
    pub bias: Option<Param<Tensor<B, 1>>>,
}

/// Whether a layer goes to a coarser set of sites, or to a finer one.
#[derive(Clone, Copy)]
enum Direction {
    Forward,
    Transposed,
}

impl Direction {
    /// The shapes of a layer's parameters. It panics if a size is 0 or past its limit.
    #[track_caller]
    fn parameter_shapes(
        self,
        layer: &str,
        window: &Window,
        channels @ [inputs, outputs]: [usize; 2],
        has_bias: bool,
    ) -> ParameterShapes {
        let taps = or_panic(internal::tap_count(window));
        let weight = vec![taps, inputs, outputs];
        or_panic(
            require_weight(&weight, channels).map_err(|problem| format!("{layer}: {problem}")),
        );
        // MinkowskiEngine takes a transposed layer's fan-in from its output channels.
        let (fan_in, fan_out) = match self {
            Self::Forward => (taps * inputs, taps * outputs),
            Self::Transposed => (taps * outputs, taps * inputs),
        };
        ParameterShapes { weight, bias: has_bias.then_some(outputs), fan_in, fan_out }
    }

    /// Gives a layer's name, and leaves its kernel for the visitor to find.
    fn begin_visit(self, window: &Window) -> &'static str {
        let is_pointwise = internal::is_pointwise(window);
        #[cfg(feature = "store")]
        VISITED_KERNEL.set(Kernel { size: internal::kernel_size(window).to_vec(), is_pointwise });
        match self {
            Self::Forward if is_pointwise => POINTWISE_CONV,
            Self::Forward => CONV,
            Self::Transposed => TRANSPOSED_CONV,
        }
    }
}

/// Convolves `input` along `map`, with the current values of the parameters.
fn convolve<B: ConvkitBackend>(
    input: &SparseTensor<B>,
    map: KernelMap,
    weight: &Param<Tensor<B, 3>>,
    bias: Option<&Param<Tensor<B, 1>>>,
) -> Result<SparseTensor<B>, SparseError> {
    input.through(map, |features, map| {
        sparse_conv(features, map, weight.val(), bias.map(Param::val))
    })
}

/// Declares a layer and its config.
macro_rules! sparse_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        direction: $direction:expr,
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`]. [`Window`] explains its geometry.")]
            $config,
            required {
                /// Input and output channels.
                channels: [usize; 2],
                /// Taps along each of 1 to 4 axes.
                kernel_size: Vec<usize> as impl Into<Vec<usize>>,
            }
            optional {
                /// How much coarser one side's grid is than the other's. Default, or empty: 1.
                stride: Vec<usize> = Vec::new() => with_stride(impl Into<Vec<usize>>),
                /// The step between neighbouring taps. Default, or empty: 1.
                dilation: Vec<usize> = Vec::new() => with_dilation(impl Into<Vec<usize>>),
                /// Zeros before and after each axis. Giving any selects spconv's rule: see
                /// [`Self::with_rule`]. Default, or empty: MinkowskiEngine's rule.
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

        weighted_module! {
            layer: $layer,
            settings: [kernel_size, window],
            record: SparseConvRecord,
            empty_entries: [],
            container: |layer: &Self| $direction.begin_visit(&layer.window),
        }

        impl $config {
            window_methods!();

            /// A layer with fresh parameters.
            ///
            /// # Panics
            ///
            /// If a size is 0 or past its limit, or the options have different numbers of axes.
            #[track_caller]
            pub fn init<B: Backend>(&self, device: &B::Device) -> $layer<B> {
                let window = self.window();
                let shapes =
                    $direction.parameter_shapes(stringify!($layer), &window, self.channels, self.bias);
                let Parameters { weight, bias } = shapes.init(&self.initializer, device);
                $layer { weight, bias, kernel_size: self.kernel_size.clone(), window }
            }
        }
    };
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
    layer: SparseConv,
    config: SparseConvConfig,
    direction: Direction::Forward,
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
    layer: SparseConvTranspose,
    config: SparseConvTransposeConfig,
    direction: Direction::Transposed,
}

/// Errors are those of [`KernelMap::conv`] and [`sparse_conv`].
impl<B: ConvkitBackend> SparseConv<B> {
    /// Convolves onto the sites that the window gives.
    pub fn forward(&self, input: &SparseTensor<B>) -> Result<SparseTensor<B>, SparseError> {
        let map = KernelMap::conv(input.sites(), &self.window, None)?;
        convolve(input, map, &self.weight, self.bias.as_ref())
    }

    /// Convolves onto `target`.
    pub fn forward_onto(
        &self,
        input: &SparseTensor<B>,
        target: &Sites,
    ) -> Result<SparseTensor<B>, SparseError> {
        let map = KernelMap::conv(input.sites(), &self.window, Some(target))?;
        convolve(input, map, &self.weight, self.bias.as_ref())
    }

    /// Builds the kernel map that [`Self::forward`] will need for `sites`, or [`Self::forward_onto`]
    /// with a `target`, and returns the output sites.
    ///
    /// On a GPU it also uploads the map, for the backward pass too if the layer has autodiff. The map is
    /// kept with the sites, so a loader's thread can do this on a clone of the layer while the last
    /// batch trains.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::SparseConvConfig;
    /// use burn_convkit::sparse::{Grid, Sites, SparseTensor};
    ///
    /// let device = Default::default();
    /// let conv = SparseConvConfig::new([1, 8], [2]).with_stride([2]).init::<Flex>(&device);
    /// let for_loader = conv.clone();
    /// let loader = std::thread::spawn(move || {
    ///     let sites = Sites::new(&[0, 0, 0, 1, 0, 7], Grid::new(1))?;
    ///     for_loader.prepare(&sites, None).map(|_| sites)
    /// });
    /// let input = SparseTensor::new(loader.join().unwrap()?, Tensor::ones([3, 1], &device))?;
    /// assert_eq!(conv.forward(&input)?.sites().coordinates(), [0, 0, 0, 6]);
    /// # Ok::<(), burn_convkit::sparse::SparseError>(())
    /// ```
    pub fn prepare(&self, sites: &Sites, target: Option<&Sites>) -> Result<Sites, SparseError> {
        prepare_conv(KernelMap::conv(sites, &self.window, target)?, &self.weight)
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
        let map = KernelMap::conv_transpose(input.sites(), &self.window, Some(target))?;
        convolve(input, map, &self.weight, self.bias.as_ref())
    }

    /// Convolves onto every site that a tap reaches.
    pub fn generate(&self, input: &SparseTensor<B>) -> Result<SparseTensor<B>, SparseError> {
        let map = KernelMap::conv_transpose(input.sites(), &self.window, None)?;
        convolve(input, map, &self.weight, self.bias.as_ref())
    }

    /// As [`SparseConv::prepare`]: for [`Self::forward`] with a `target`, and otherwise for [`Self::generate`].
    pub fn prepare(&self, sites: &Sites, target: Option<&Sites>) -> Result<Sites, SparseError> {
        prepare_conv(KernelMap::conv_transpose(sites, &self.window, target)?, &self.weight)
    }
}
