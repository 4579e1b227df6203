//! Normalisation of `[batch, channels, ..]`, with an activation after it.

mod geometry;
mod operator;
mod own_moments;

pub use geometry::{NormGeometry, NormRequest, Sets};
pub use operator::{
    MeanAndVariance, Moments, Norm, NormGrad, NormGradInputs, NormGrads, NormInputs, NormSaved,
};
pub use own_moments::{NormByOwnMoments, OutputAndMoments, OwnMomentsInputs};
