//! Winograd convolution: transforms around one batched matrix product.
//!
//! Transformed tensors are `[point][channel][tile]` in the accumulator's type, so half types lose
//! neither range nor digits there. Transformed weights have input channels in the place of tiles.

mod correlation;
mod kernel;
mod rounds;
mod transforms;
mod weight_grad;

pub(super) use correlation::Correlation;
pub(super) use weight_grad::WeightGrad;
