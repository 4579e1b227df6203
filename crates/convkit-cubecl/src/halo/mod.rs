//! Dense convolution from a halo in shared memory.
//!
//! A cube takes a box of positions. It loads the patch of the image under that box, with its border,
//! once for a whole window of taps, and each tap is then only an offset into shared memory. So no
//! address or bound is worked out among the multiply-adds. With a window of one tap, as for a 1x1
//! kernel or a large dilation, this is a plain implicit GEMM.

mod boxes;
mod kernel;
mod layer;
mod line;
mod plan;
mod variant;
mod weight_grad;

pub(crate) use plan::HaloPlan;
pub(crate) use weight_grad::HaloWeightGrad;
