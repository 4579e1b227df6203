//! Row convolution.
//!
//! A task stages a block of steps of a band of channels as zero-padded lines in the cache, filters
//! the lines and writes the block out, so each tensor crosses memory once. `layout` says what a line
//! holds: the steps of one channel, or of one vector of channels. `strips` turns any stride and
//! dilation into plain offsets in a line, which `filter` multiplies. `fused` is a faster
//! forward pass for stride 1.

mod backward;
mod filter;
mod fused;
mod layout;
mod lines;
mod plan;
mod strips;

use convkit_geometry::Wanted;
use convkit_geometry::row::RowGeometry;

use crate::Element;
use crate::activation::activate;
use crate::output::Output;
use crate::simd::Simd;
use layout::{ChannelLanes, Layout, Steps, TimeLanes};
use lines::{Convolver, Lines};
use plan::Plan;

pub(crate) fn forward<S: Simd>(
    simd: S,
    geometry: &RowGeometry,
    operands: &[&[S::Elem]],
) -> Vec<S::Elem> {
    let kernel = |output: &Output<S::Elem>| match geometry.channels_first() {
        true => convolve::<S, TimeLanes>(simd, geometry, operands, output, fused::along_time),
        false => {
            convolve::<S, ChannelLanes>(simd, geometry, operands, output, fused::across_channels)
        }
    };
    #[allow(unsafe_code)]
    // SAFETY: the tasks of either kernel cover each output step of each channel of each item once.
    unsafe {
        Output::fill(geometry.output_shape().iter().product(), kernel)
    }
}

pub(crate) fn backward<S: Simd>(
    simd: S,
    geometry: &RowGeometry,
    wanted: Wanted,
    operands: &[&[S::Elem]],
) -> Vec<Vec<S::Elem>> {
    match geometry.channels_first() {
        true => backward::run::<S, TimeLanes>(simd, geometry, wanted, operands),
        false => backward::run::<S, ChannelLanes>(simd, geometry, wanted, operands),
    }
}

fn convolve<S: Simd, L: Layout<S>>(
    simd: S,
    geometry: &RowGeometry,
    operands: &[&[S::Elem]],
    output: &Output<S::Elem>,
    fused: impl FnOnce(S, &Plan<S, L>, &[&[S::Elem]], &Output<S::Elem>),
) {
    let plan = &Plan::<S, L>::new(geometry, geometry.time().output);
    if fused::applies(plan) {
        log::trace!("Forward of {geometry}: {} fused on {}", L::NAME, S::NAME);
        return fused(simd, plan, operands, output);
    }
    log::trace!("Forward of {geometry}: {} on {}", L::NAME, S::NAME);
    let input = operands[0];
    let weight = operands[1];
    let bias = operands.get(2).copied();
    let state = || (Convolver::new(simd, plan), Lines::new(plan, plan.block));
    plan.workers().for_each_with(plan.tasks(), state, |(convolver, results), task| {
        convolver.start(&task.channels, weight, bias);
        for (block, next) in plan.blocks(&task) {
            let steps = Steps::run(block.steps.start as isize, block.steps.len());
            let mut ahead = [
                next.map(|next| plan.inputs_of(&next, input)).unwrap_or_default(),
                output.ahead(|first| L::region(first, &block.output, block.steps.clone())),
            ];
            convolver.convolve(input, &block.input, steps, results, &mut ahead);
            simd.vectorize(
                #[inline(always)]
                || {
                    for line in results.lines_mut(&block.output) {
                        activate(geometry.activation(), &mut line[..steps.count * L::WIDTH]);
                    }
                },
            );
            results.store(simd, output, &block.output, steps);
        }
    });
}

/// The parameter of `channel`, or zero without any.
fn or_zero<T: Element>(values: Option<&[T]>, channel: usize) -> T {
    values.map_or(T::ZERO, |values| values[channel])
}
