//! Normalisation of `[batch, channels, ..]`, with an activation after it.

mod geometry;
mod operator;

pub use geometry::{NormGeometry, NormRequest, Sets};
pub use operator::{
    MeanAndVariance, Moments, Norm, NormGrad, NormGradInputs, NormGrads, NormInputs, NormSaved,
};
