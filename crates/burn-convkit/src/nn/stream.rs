//! What the layers that take a sequence in chunks share.
//!
//! A stretch of no steps is `None` here, since several of Burn's operations cannot take empty tensors.

use burn::prelude::*;

use crate::empty;
use crate::operands::{primitive, require_alike};

/// The steps that windows of a convolution still have to read.
#[derive(Clone, Debug)]
pub(super) struct Unread<B: Backend, const D: usize> {
    /// The steps so far, from the start of the next window on.
    history: Option<Tensor<B, D>>,
    /// Steps still to come that a stride jumps over.
    skip: usize,
}

impl<B: Backend, const D: usize> Unread<B, D> {
    /// Of a stream that starts with these steps, which may not be read yet.
    pub(super) fn new(history: Option<Tensor<B, D>>) -> Self {
        Self { history, skip: 0 }
    }

    /// Appends `chunk` along the axis `time`. Gives the steps of the windows that it completes, which
    /// span `reach` steps each and are `stride` apart.
    pub(super) fn advance(
        &mut self,
        chunk: Tensor<B, D>,
        time: usize,
        [reach, stride]: [usize; 2],
    ) -> Option<Tensor<B, D>> {
        let skipped = self.skip.min(chunk.dims()[time]);
        self.skip -= skipped;
        let chunk = steps_from(chunk, time, skipped)?;
        let pending = appended(self.history.take(), chunk, time);
        let steps = pending.dims()[time];
        let windows = steps.checked_sub(reach).map_or(0, |spare| spare / stride + 1);
        self.skip = (windows * stride).saturating_sub(steps);
        self.history = steps_from(pending.clone(), time, windows * stride);
        (windows > 0).then_some(pending)
    }

    pub(super) fn detach(&mut self) {
        detach(&mut self.history);
    }
}

pub(super) fn detach<B: Backend, const D: usize>(steps: &mut Option<Tensor<B, D>>) {
    *steps = steps.take().map(Tensor::detach);
}

pub(super) fn appended<B: Backend, const D: usize>(
    earlier: Option<Tensor<B, D>>,
    chunk: Tensor<B, D>,
    time: usize,
) -> Tensor<B, D> {
    match earlier {
        Some(earlier) => empty::cat(vec![earlier, chunk], time),
        None => chunk,
    }
}

pub(super) fn steps_from<B: Backend, const D: usize>(
    values: Tensor<B, D>,
    time: usize,
    first: usize,
) -> Option<Tensor<B, D>> {
    let mut shape = values.dims();
    shape[time] = shape[time].checked_sub(first).filter(|&steps| steps > 0)?;
    Some(match first {
        0 => values,
        _ if shape.contains(&0) => empty::zeros_in_place_of(values, shape),
        _ => values.narrow(time, first, shape[time]),
    })
}

/// Panics unless a chunk has as many `items` as the stream `began` with.
#[track_caller]
pub(super) fn require_same_batch(operator: &str, items: usize, began: usize) {
    assert!(
        items == began,
        "{operator}: the chunk has {items} items, but the stream began with {began}; use a new state"
    );
}

/// Panics unless `chunk` has these `channels`, and the type and the device of `weight`.
#[track_caller]
pub(super) fn require_chunk<B: Backend>(
    operator: &str,
    chunk: &Tensor<B, 3>,
    channels: usize,
    weight: Tensor<B, 3>,
) {
    let shape @ [_, given, _] = chunk.dims();
    assert!(
        given == channels,
        "{operator}: the chunk {shape:?} has {given} channels, but the layer takes {channels}"
    );
    require_alike::<B>(operator, &primitive(chunk.clone()), "weight", &primitive(weight));
}
