//! The last pass of every convolution kernel: the bias, the norm, the residual, the activation, the store.
//!
//! Sums go through it while they are still in the first-level cache.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::fixed_norm::FixedNorm;
use super::results::{Regions, Results, RowSums};
use crate::context::Context;
use crate::fetch_queue::FetchQueue;
use crate::finish::{Activator, Affine};
use crate::float::Float;
use crate::parts::{Area, parts};
use crate::simd::Simd;
use crate::storage::{Storage, Stored, Values};
use crate::transpose::{Lanes, write_transposed};

/// The most positions that are staged together where the lanes hold channels.
const STAGED: usize = 64;

/// The outputs of one call.
pub(super) struct Destination<'a, T> {
    activator: Activator<T>,
    norm: Option<FixedNorm<T>>,
    /// In the type of the input.
    results: Storage<Results<'a, T>, Results<'a, u16>>,
    channels: usize,
    /// Of one channel.
    positions: usize,
}

/// What one task may write of a [`Destination`].
pub(super) struct Target<'a, T> {
    activator: &'a Activator<T>,
    norm: Option<RowNorm<'a, T>>,
    regions: Storage<Regions<'a, T>, Regions<'a, u16>>,
}

/// The norm of a target's rows.
#[derive(Clone, Copy)]
struct RowNorm<'a, T> {
    norm: &'a FixedNorm<T>,
    first_channel: usize,
    /// Channels from one row to the next: 1, or 0 if the rows are slices of one channel.
    step: usize,
}

/// The bias and the norm of one row.
#[inline(always)]
fn row_affine<T: Float>(norm: Option<RowNorm<T>>, row: usize, bias: T) -> Affine<T> {
    let [scale, shift] = match norm {
        Some(RowNorm { norm, first_channel, step }) => norm.of_channel(first_channel + row * step),
        None => [T::ONE, T::ZERO],
    };
    Affine { centre: T::ZERO - bias, scale, shift }
}

/// The sums of neighbouring positions, each a vector of channels.
#[derive(Clone, Copy)]
pub(super) struct ChannelSums<'a, V> {
    pub vectors: &'a [V],
    /// Vectors from one position to the next.
    pub pitch: usize,
    pub bias: V,
}

impl<'a, V: Copy> ChannelSums<'a, V> {
    /// Each position's sums after the bias and the `norm`, where the lanes hold the channels from `row` on.
    #[inline(always)]
    fn normalised<S: Simd<Vector = V>>(
        self,
        simd: S,
        norm: Option<RowNorm<S::Elem>>,
        row: usize,
    ) -> impl Fn(usize) -> V + use<'a, S, V> {
        let [scale, shift] = match norm {
            Some(RowNorm { norm, first_channel, .. }) => norm.of_lanes(simd, first_channel + row),
            None => [simd.splat(S::Elem::ONE), simd.zero()],
        };
        let affine = Affine { centre: simd.sub(simd.zero(), self.bias), scale, shift };
        #[inline(always)]
        move |position| affine.of(simd, self.vectors[position * self.pitch])
    }
}

impl<'a, T: Float> Destination<'a, T> {
    pub(super) fn new(context: &Context, conv: &Conv, inputs: ConvInputs<Values<'a, T>>) -> Self {
        let [_, channels, positions] = conv.geometry.result_layout(conv.pass());
        let results = match inputs.input.half_type() {
            None => Storage::Full(Results::new(context, conv, inputs.residual.map(Values::full))),
            Some(half) => {
                let residual = inputs.residual.map(|residual| residual.bits(half));
                Storage::Half(half, Results::new(context, conv, residual))
            }
        };
        Self {
            activator: Activator::new(conv.epilogue.activation),
            norm: FixedNorm::of(conv, inputs),
            results,
            channels,
            positions,
        }
    }

    /// Has `fetches` fetch an `area` that will be stored soon. Any area is harmless.
    pub(super) fn queue(&self, area: Area, fetches: &mut FetchQueue) {
        match &self.results {
            Storage::Full(results) => results.queue(area, fetches),
            Storage::Half(_, results) => results.queue(area, fetches),
        }
    }

    /// See [`Results::faulted_in`].
    pub(super) fn faulted_in(self, context: &Context) -> Self {
        let results =
            self.results.map(|full| full.faulted_in(context), |half| half.faulted_in(context));
        Self { results, ..self }
    }

    /// # Safety
    ///
    /// As for [`Results::regions`].
    pub(super) unsafe fn target(&self, area: Area) -> Target<'_, T> {
        Target {
            activator: &self.activator,
            norm: self.norm.as_ref().map(|norm| RowNorm {
                norm,
                first_channel: area.start / self.positions % self.channels,
                step: usize::from(area.pitch == self.positions),
            }),
            // SAFETY: the caller's contract.
            regions: unsafe {
                self.results.as_ref().map(|full| full.regions(area), |half| half.regions(area))
            },
        }
    }

    /// # Safety
    ///
    /// Every element must have been written through a [`Target`].
    pub(super) unsafe fn finish(self) -> ConvOutputs<Stored<T>> {
        // SAFETY: the caller's contract, and a target writes the same elements of each result.
        unsafe {
            match self.results {
                Storage::Full(results) => results.finish(Stored::Full),
                Storage::Half(half, results) => results.finish(|bits| Stored::Half(half, bits)),
            }
        }
    }
}

impl<T: Float> Target<'_, T> {
    /// Stores `sums`, plus their `bias`, in one row from one column on.
    #[inline(always)]
    pub(super) fn store_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        place: [usize; 2],
        sums: &[T],
        bias: T,
    ) {
        let sums = RowSums { values: sums, affine: row_affine(self.norm, place[0], bias), place };
        self.finish_row(simd, sums);
    }

    /// Stores the whole of `rows`. Their `sums` are `pitch` apart, and any `bias` has one entry for each.
    pub(super) fn store_rows<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        (sums, pitch): (&[T], usize),
        bias: Option<&[T]>,
    ) {
        let len = self.area().len;
        let Self { activator, norm, .. } = *self;
        let (first, count) = (rows.start, rows.len());
        let row = move |index: usize| RowSums {
            values: &sums[index * pitch..][..len],
            affine: row_affine(norm, first + index, bias.map_or(T::ZERO, |bias| bias[index])),
            place: [first + index, 0],
        };
        match &mut self.regions {
            // Apart from the general case, so that a short row costs little to begin.
            Storage::Full(Regions { output, residual: None, argument: None })
                if activator.clamp.is_some() =>
            {
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        let bounds = activator.bounds(simd).expect("a clamp");
                        output.write_rows(
                            simd,
                            rows,
                            #[inline(always)]
                            |index| {
                                let RowSums { values, affine, .. } = row(index);
                                (values, affine.splat(simd))
                            },
                            #[inline(always)]
                            |(sums, affine), piece| {
                                simd.clamp(affine.of(simd, piece.load(simd, sums)), bounds)
                            },
                        )
                    },
                )
            }
            Storage::Full(regions) => simd.vectorize(
                #[inline(always)]
                move || {
                    for index in 0..count {
                        regions.finish_row(simd, activator, row(index));
                    }
                },
            ),
            Storage::Half(half, regions) => simd.vectorize(
                #[inline(always)]
                move || {
                    for index in 0..count {
                        regions.finish_half_row(simd, *half, activator, row(index));
                    }
                },
            ),
        }
    }

    /// Stores the whole of `rows`, one for each lane of `sums`.
    pub(super) fn store_channels<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        sums: ChannelSums<S::Vector>,
    ) {
        let Self { activator, norm, .. } = *self;
        let first = rows.start;
        match &mut self.regions {
            Storage::Full(regions) if regions.only_clamps(activator) => simd.vectorize(
                #[inline(always)]
                move || {
                    regions.clamp_channels(
                        simd,
                        activator,
                        rows,
                        sums.normalised(simd, norm, first),
                    )
                },
            ),
            Storage::Half(half, regions) if regions.only_clamps(activator) => simd.vectorize(
                #[inline(always)]
                move || {
                    regions.clamp_half_channels(
                        simd,
                        *half,
                        activator,
                        rows,
                        sums.normalised(simd, norm, first),
                    )
                },
            ),
            _ => self.store_staged(simd, rows, sums),
        }
    }

    /// Has `fetches` fetch some `rows` that will be stored soon.
    pub(super) fn queue(&self, rows: Range<usize>, fetches: &mut FetchQueue) {
        let area = Area { start: 0, ..self.area() }.with_rows(rows);
        match &self.regions {
            Storage::Full(regions) => regions.queue(area, fetches),
            Storage::Half(_, regions) => regions.queue(area, fetches),
        }
    }

    #[inline(always)]
    fn area(&self) -> Area {
        match &self.regions {
            Storage::Full(regions) => regions.output.area(),
            Storage::Half(_, regions) => regions.output.area(),
        }
    }

    #[inline(always)]
    fn finish_row<S: Simd<Elem = T>>(&mut self, simd: S, sums: RowSums<T>) {
        match &mut self.regions {
            Storage::Full(regions) => regions.finish_row(simd, self.activator, sums),
            Storage::Half(half, regions) => {
                regions.finish_half_row(simd, *half, self.activator, sums)
            }
        }
    }

    /// As [`Self::store_channels`], by way of rows in a buffer.
    fn store_staged<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        sums: ChannelSums<S::Vector>,
    ) {
        let mut buffer = [simd.zero(); STAGED];
        let buffer: &mut [T] = cast_slice_mut(&mut buffer);
        simd.vectorize(
            #[inline(always)]
            move || {
                let normalised = sums.normalised(simd, self.norm, rows.start);
                for columns in parts(0..self.area().len, STAGED) {
                    let lanes = Lanes { count: rows.len(), pitch: STAGED };
                    write_transposed(
                        simd,
                        buffer,
                        lanes,
                        columns.len(),
                        #[inline(always)]
                        |i| normalised(columns.start + i),
                    );
                    for (row, values) in rows.clone().zip(buffer.chunks(STAGED)) {
                        let affine = Affine { centre: T::ZERO, scale: T::ONE, shift: T::ZERO };
                        let values = &values[..columns.len()];
                        self.finish_row(
                            simd,
                            RowSums { values, affine, place: [row, columns.start] },
                        );
                    }
                }
            },
        );
    }
}
