//! The number types that cases run in, and the error that each allows.

use burn::tensor::DType;

/// The number type to compute in.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Precision {
    /// Tolerance 1e-5, or 1e-4 where Winograd F(4) runs.
    #[default]
    F32,
    /// Tolerance 1e-11.
    F64,
    /// Tolerance 4e-3. For convolutions: rounded inputs can move a maximum or a ReLU's edge.
    F16,
    /// As f16, on f32 tensors whose products a GPU may round to TF32.
    Tf32,
}

impl Precision {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32 | Self::Tf32 => DType::F32,
            Self::F64 => DType::F64,
            Self::F16 => DType::F16,
        }
    }

    /// For a result that must be within `in_f32` in exact f32.
    pub(crate) fn tolerance(self, in_f32: f64) -> f64 {
        match self {
            Self::F32 => in_f32,
            Self::F64 => 1e-11,
            // Both keep 10 bits, so each factor is off by up to 1e-3 if it is truncated.
            Self::F16 | Self::Tf32 => 4e-3,
        }
    }
}
