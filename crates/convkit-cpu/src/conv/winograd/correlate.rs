//! The forward pass and the input gradient.
//!
//! Whichever of the transformed weights and the transformed image is smaller is computed first and
//! shared. The other is produced piece by piece inside the tasks, and used while it is in cache.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::conv::{Conv, ConvInputs};
use convkit_geometry::winograd::{Tile, Tiling};

use super::products::{Block, Products, Results};
use super::shared_image::SharedImage;
use super::shared_weights::{self, SharedWeights};
use super::strip::Strip;
use crate::context::Context;
use crate::conv::epilogue::Destination;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::scratch::Scratch;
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

/// What both kernels need to make their outputs.
pub(super) struct Call {
    pub context: Context,
    conv: Conv,
}

impl Call {
    pub(super) fn destination<'a, T: Float>(
        &self,
        inputs: ConvInputs<&'a [T]>,
    ) -> Destination<'a, T> {
        Destination::new(&self.context, &self.conv, inputs).faulted_in(&self.context)
    }
}

/// The right to write some of the group's `channels` of `block`.
///
/// # Safety
///
/// No other task may hold any of these channels of these tiles.
pub(super) unsafe fn claim<'a, T: Float>(
    destination: &'a Destination<T>,
    bias: Option<&'a [T]>,
    block: &Block,
    channels: Range<usize>,
) -> Results<'a, T> {
    let group = block.group;
    let first_channel = channels.start;
    let bias = bias.map(|bias| &bias[group.index * group.tiling.result.channels + first_channel..]);
    let [planes, rows, _] = group.tiling.result.window;
    let mut targets = Vec::with_capacity(block.tile_rows.len() * planes * rows);
    group.for_each_area(&block.tile_rows, channels, |area| {
        // SAFETY: the caller's contract, and the results of two tiles never overlap.
        targets.push(unsafe { destination.target(area) });
    });
    Results { first_channel, bias, targets }
}

/// One thread's buffers.
pub(super) struct Worker<S: Simd> {
    pub strip: Strip<S>,
    /// The transformed operand that is not shared.
    pub own: Scratch<S::Vector>,
    pub sums: Scratch<S::Vector>,
    /// The task whose source it has fetched.
    pub fetched_task: Option<usize>,
}

impl<S: Simd> Worker<S> {
    pub(super) fn new(products: &Products<S>, own_len: usize) -> Self {
        Self {
            strip: products.strip(),
            own: Scratch::new(own_len),
            sums: Scratch::new(products.sums.len),
            fetched_task: None,
        }
    }
}
