//! A pass that filters: the output, the gradient of the activation's argument, or the input's.

#![allow(unsafe_code)]

use cubecl::prelude::*;

use super::ending::{CubeEnding, Ending, ended};
use super::lengths::Lengths;
use crate::gpu::{Buffer, Gpu};
use crate::slide::{Filter, FilterVariant, Work, filter_box, item_end};

/// The buffers of such a pass.
#[derive(Clone, Copy)]
pub(super) struct Filtering<'a> {
    pub source: &'a Buffer,
    pub weight: &'a Buffer,
    pub lengths: &'a Lengths,
    pub ending: Ending<'a>,
    pub result: &'a Buffer,
}

/// # Safety
///
/// The lengths must be those of the geometry that `filter` was planned for.
pub(super) unsafe fn slide<R: Runtime>(gpu: &Gpu<R>, filter: &Filter, buffers: Filtering) {
    let Filtering { source, weight, lengths, ending, result } = buffers;
    filter.check([source, weight], ending.bias, [result].into_iter().chain(ending.grad));
    // SAFETY: the kernel checks each position against the tensors, whose lengths were just checked,
    // or against its item's length, which is no greater.
    unsafe {
        slide_rows::launch_unchecked(
            &gpu.client,
            filter.cubes(),
            filter.units(),
            source.arg(),
            weight.arg(),
            lengths.buffer().map(Buffer::arg).into(),
            ending.arg(),
            result.arg(),
            filter.work.arg(),
            filter.variant,
            [source.element(), gpu.element, gpu.accumulator, result.element()],
        );
    }
}

#[cube(launch_unchecked)]
fn slide_rows<S: Float, E: Float, A: Float, O: Float>(
    source: &Array<S>,
    weight: &Array<E>,
    lengths: &ComptimeOption<Array<u32>>,
    ending: &CubeEnding<E>,
    result: &mut Array<O>,
    work: &Work,
    #[comptime] variant: FilterVariant,
    #[define(S, E, A, O)] _types: [StorageType; 4],
) {
    let boxes = &work.boxes;
    let steps = boxes.result.x.end;
    let sums = filter_box::<S, E, A>(source, weight, lengths, work, variant);
    let end = item_end(lengths, sums.item, 1 - work.transposed, steps);
    for number in range_stepped(UNIT_POS, boxes.result.slots, CUBE_DIM) {
        let (sum, entry) = sums.sum(boxes, number, variant);
        if entry.has_row && entry.x < steps {
            let value = ended::<E, A>(ending, sum, entry.channel, entry.at, entry.x < end);
            result[entry.at as usize] = O::cast_from(value);
        }
    }
}
