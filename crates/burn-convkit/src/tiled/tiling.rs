//! The options of tiled inference, and its two ways to give the result.

use std::array::from_fn;
use std::collections::VecDeque;
use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::limits::require_tensor;
use convkit_geometry::tiling::{Blend, Canvas, Windows};
use convkit_geometry::{Problem, ShapeError, ShapeErrorKind};

use super::predictions::{Batches, Results, Weighed, shape};
use crate::operands::or_panic;

/// How to cut an input with `N` spatial axes, from 1 to 3, into windows and blend their results.
///
/// The windows, the weights and the defaults are those of MONAI's `sliding_window_inference`.
/// An input that is shorter than the window along an axis is padded with zeros at both ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tiling<const N: usize> {
    window: [usize; N],
    overlap: [f64; N],
    blend: Blend,
    batch_size: usize,
}

/// A finished part of the result: some positions along the first spatial axis, and all of the others.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Slab<B: Backend, const D: usize> {
    /// The batch item that it belongs to.
    pub item: usize,
    /// Where it lies along the result's first spatial axis.
    pub positions: Range<usize>,
    /// `[1, channels, positions.len(), ..]`.
    pub values: Tensor<B, D>,
}

impl<const N: usize> Tiling<N> {
    /// Windows of this size, which overlap by a quarter, count the same and run one at a time.
    pub fn new(window: [usize; N]) -> Self {
        const { assert!(1 <= N && N <= 3, "a window has 1 to 3 axes") };
        Self { window, overlap: [0.25; N], blend: Blend::Constant, batch_size: 1 }
    }

    /// The share of a window that the next one also covers, along each axis: from 0 to under 1.
    #[must_use]
    pub fn with_overlap(self, overlap: [f64; N]) -> Self {
        Self { overlap, ..self }
    }

    /// How overlapping results are averaged.
    #[must_use]
    pub fn with_blend(self, blend: Blend) -> Self {
        Self { blend, ..self }
    }

    /// How many windows the network gets at once. The last batch may have fewer.
    #[must_use]
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// The number of windows in an input of this shape, over all its items: for a progress bar.
    ///
    /// # Errors
    ///
    /// With the message that [`Self::run`] would panic with.
    pub fn window_count<const D: usize>(&self, input: [usize; D]) -> Result<usize, ShapeError> {
        Ok(self.windows(input)?.count() * input[0])
    }

    /// Blends what `predict` makes of each batch of windows. No gradient flows through the result.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels, ..]`, with `N` spatial axes
    /// - `predict`: from `[windows, channels, ..window]` to `[windows, outputs, ..]`
    /// - result: `[batch, outputs, ..]`, with the type and the device of what `predict` gives
    ///
    /// If `predict` scales its windows, the result is scaled likewise. A window that would then
    /// start between two positions starts at the earlier one.
    ///
    /// # Panics
    ///
    /// If an option is out of range, the input does not have `N` spatial axes, or `predict` does not
    /// give one result of the same shape for every window.
    #[track_caller]
    pub fn run<B: Backend, const D: usize>(
        &self,
        input: Tensor<B, D>,
        mut predict: impl FnMut(Tensor<B, D>) -> Tensor<B, D>,
    ) -> Tensor<B, D> {
        let items = input.dims()[0];
        let batches = self.batches(input);
        let first = predict(batches.batch(0));
        let results = Results::like(&first, &batches.windows, self.blend);
        let mut canvas = results.canvas(items, results.blending.windows().image());
        batches.for_each(first, &results, &mut predict, |Weighed { item, window, values }| {
            canvas.add(item * results.channels, &window, values)
        });
        results.tensor(items, canvas)
    }

    /// Like [`Self::run`], but hands the result to `take` in slabs, in order, as each is finished.
    ///
    /// No more of the result is held than one window's depth. That suits logits of many classes,
    /// of which only the largest is wanted.
    ///
    /// # Panics
    ///
    /// As [`Self::run`].
    #[track_caller]
    pub fn run_in_slabs<B: Backend, const D: usize>(
        &self,
        input: Tensor<B, D>,
        mut predict: impl FnMut(Tensor<B, D>) -> Tensor<B, D>,
        mut take: impl FnMut(Slab<B, D>),
    ) {
        let items = input.dims()[0];
        let batches = self.batches(input);
        let first = predict(batches.batch(0));
        let results = Results::like(&first, &batches.windows, self.blend);
        let slabs = results.blending.windows().slabs();
        let of_item = |item| slabs.iter().map(move |slab| (item, *slab));
        let mut waiting = (0..items).flat_map(of_item).peekable();
        let mut open = VecDeque::<(usize, Canvas<N>)>::new();
        let mut finish = |(item, canvas): (usize, Canvas<N>)| {
            let positions = canvas.region.start[0] as usize..canvas.region.end(0) as usize;
            take(Slab { item, positions, values: results.tensor(1, canvas) });
        };

        batches.for_each(first, &results, &mut predict, |Weighed { item, window, values }| {
            // Windows come in order, so none will reach a slab that ends before this one starts.
            let is_finished = |(of, canvas): &&(usize, Canvas<N>)| {
                (*of, canvas.region.end(0)) <= (item, window.start[0])
            };
            let finished = open.iter().take_while(is_finished).count();
            open.drain(..finished).for_each(&mut finish);
            while let Some((_, slab)) =
                waiting.next_if(|(of, slab)| *of == item && slab.start[0] < window.end(0))
            {
                open.push_back((item, results.canvas(1, slab)));
            }
            open.iter_mut().for_each(|(_, canvas)| canvas.add(0, &window, values));
        });
        open.into_iter().for_each(finish);
    }

    #[track_caller]
    fn batches<B: Backend, const D: usize>(&self, input: Tensor<B, D>) -> Batches<B, D, N> {
        let windows = or_panic(self.windows(input.dims()));
        Batches { input, windows, batch_size: self.batch_size }
    }

    fn windows<const D: usize>(&self, input: [usize; D]) -> Result<Windows<N>, ShapeError> {
        let checked = self.check(input).and_then(|()| {
            Windows::new(from_fn(|axis| input[2 + axis]), self.window, self.overlap)
        });
        checked.map_err(|problem| problem.of("tiled"))
    }

    fn check<const D: usize>(&self, input: [usize; D]) -> Result<(), Problem> {
        if D != N + 2 {
            let text = format!(
                "the input has shape {input:?}; for the window {:?} it must have a batch, channels and {N} more axes",
                self.window
            );
            return Err(Problem { kind: ShapeErrorKind::Rank, text });
        }
        if self.batch_size == 0 {
            let text = "the batch size is 0; it must be at least 1".into();
            return Err(Problem { kind: ShapeErrorKind::InvalidOption, text });
        }
        require_tensor("input", &input)?;
        require_tensor("window", &shape::<D, N>(1, input[1], self.window))
    }
}
