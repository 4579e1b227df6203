//! The activation layers.

use burn::prelude::*;
use convkit_geometry::Activation;

use super::config::config;
use crate::activation::functions::{activate, glu};
use crate::backend::ConvkitBackend;

/// Declares a layer for each [`Activation`] that has no option.
macro_rules! activation_layers {
    ($($layer:ident),+) => {$(
        #[doc = concat!("Applies [`Activation::", stringify!($layer), "`] to each value.")]
        #[derive(Module, Clone, Debug, Default)]
        pub struct $layer;

        impl $layer {
            /// The layer.
            pub fn new() -> Self {
                Self
            }

            /// As [`activate`].
            #[track_caller]
            pub fn forward<B: ConvkitBackend, const D: usize>(
                &self,
                input: Tensor<B, D>,
            ) -> Tensor<B, D> {
                activate(input, Activation::$layer)
            }
        }
    )+};
}

activation_layers!(Gelu, HardSwish, Relu, Relu6, Sigmoid, Silu, Tanh);

config! {
    /// Builds a [`LeakyRelu`].
    LeakyReluConfig,
    required {}
    optional {
        /// What negative values are multiplied by. Default: 0.01.
        negative_slope: f64 = 0.01 => with_negative_slope(f64),
    }
}

/// Applies [`Activation::LeakyRelu`] to each value.
#[derive(Module, Clone, Debug)]
#[non_exhaustive]
pub struct LeakyRelu {
    /// What negative values are multiplied by.
    pub negative_slope: f64,
}

impl LeakyReluConfig {
    /// The layer.
    pub fn init(&self) -> LeakyRelu {
        LeakyRelu { negative_slope: self.negative_slope }
    }
}

impl LeakyRelu {
    /// As [`activate`].
    #[track_caller]
    pub fn forward<B: ConvkitBackend, const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        activate(input, Activation::LeakyRelu(self.negative_slope))
    }
}

/// The gated linear unit, which halves one axis.
#[derive(Module, Clone, Debug, Default)]
pub struct GLU {
    dim: usize,
}

impl GLU {
    /// The layer that halves axis `dim`.
    pub fn new(dim: usize) -> Self {
        Self { dim }
    }

    /// As [`glu`].
    #[track_caller]
    pub fn forward<B: ConvkitBackend, const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        glu(input, self.dim)
    }
}
