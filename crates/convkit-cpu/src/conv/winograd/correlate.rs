//! What the two kernels of a forward pass or an input gradient have in common.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::conv::{Conv, ConvInputs};

use super::products::{Block, Products, Results};
use super::strip::Strip;
use crate::context::Context;
use crate::conv::epilogue::Destination;
use crate::float::Float;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::Values;

/// What both kernels need to make their outputs.
pub(super) struct Call {
    pub context: Context,
    pub conv: Conv,
}

impl Call {
    pub(super) fn destination<'a, T: Float>(
        &self,
        inputs: ConvInputs<Values<'a, T>>,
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
