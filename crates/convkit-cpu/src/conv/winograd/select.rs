//! Picks the kernel of a forward pass or an input gradient.
//!
//! One transformed operand is made ahead and shared by the tasks: the weights in `shared_weights`, and
//! the image in `shared_image`. Each task transforms its piece of the other, unless that was packed.

use convkit_geometry::conv::Conv;
use convkit_geometry::winograd::{Tile, Tiling};

use super::correlate::Call;
use super::shared_image::SharedImage;
use super::shared_weights::{self, SharedWeights};
use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::simd::Simd;

pub(in crate::conv) fn plan<S: Simd>(
    simd: S,
    conv: &Conv,
    tiles: [Tile; 3],
    context: &Context,
) -> AnyKernel<S::Elem> {
    let tiling = Tiling::new(&conv.geometry, tiles, conv.pass());
    let groups = conv.geometry.groups();
    let call = Call { context: *context, conv: *conv };
    let weight_bytes =
        tiling.points() * tiling.source.channels * tiling.result.channels * size_of::<S::Elem>();
    let has_few_weights = tiling.result.channels <= tiling.count()
        && weight_bytes <= context.tuning.winograd.shared_bytes;
    let has_many_blocks =
        groups * tiling.count() >= context.threads * context.tuning.winograd.fewest_tiles;
    if context.picks(shared_weights::NAME, has_few_weights && has_many_blocks) {
        SharedWeights::new(simd, tiling, groups, call).erased()
    } else {
        SharedImage::new(simd, tiling, groups, call).erased()
    }
}
