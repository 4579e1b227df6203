//! The last pass of every convolution kernel: the bias, the norm, the residual, the activation, the store.
//!
//! Sums go through it while they are still in the first-level cache.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::Activation;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::fixed_norm::FixedNorm;
use crate::context::Context;
use crate::fetch_queue::FetchQueue;
use crate::finish::{Activator, Affine, Arguments};
use crate::float::Float;
use crate::output::{Output, Region};
use crate::parts::{Area, parts};
use crate::simd::Simd;
use crate::transpose::{Lanes, write_transposed};

/// The most positions that are staged together where the lanes hold channels.
const STAGED: usize = 64;

/// The outputs of one call.
pub(super) struct Destination<'a, T> {
    activator: Activator<T>,
    norm: Option<FixedNorm<T>>,
    residual: Option<&'a [T]>,
    output: Output<T>,
    argument: Option<Output<T>>,
    channels: usize,
    /// Of one channel.
    positions: usize,
}

/// What one task may write of a [`Destination`].
pub(super) struct Target<'a, T> {
    activator: &'a Activator<T>,
    norm: Option<RowNorm<'a, T>>,
    /// From the region's first element on.
    residual: Option<&'a [T]>,
    output: Region<'a, T>,
    argument: Option<Region<'a, T>>,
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

impl<'a, T: Float> Destination<'a, T> {
    pub(super) fn new(context: &Context, conv: &Conv, inputs: ConvInputs<&'a [T]>) -> Self {
        let epilogue = conv.epilogue;
        let [batch, channels, positions] = conv.geometry.result_layout(conv.pass());
        let output = || Output::new(context, batch * channels * positions);
        Self {
            activator: Activator::new(epilogue.activation),
            norm: FixedNorm::of(conv, inputs),
            residual: inputs.residual,
            output: output(),
            argument: epilogue.keeps_argument.then(output),
            channels,
            positions,
        }
    }

    /// Has `fetches` fetch an `area` that will be stored soon. Any area is harmless.
    pub(super) fn queue(&self, area: Area, fetches: &mut FetchQueue) {
        fetches.push(self.output.address(), area);
        self.residual.inspect(|residual| fetches.push(residual.as_ptr(), area));
    }

    /// See [`Output::fault_in`].
    pub(super) fn faulted_in(mut self, context: &Context) -> Self {
        self.output.fault_in(context);
        self.argument.iter_mut().for_each(|argument| argument.fault_in(context));
        self
    }

    /// # Safety
    ///
    /// As for [`Output::region`].
    pub(super) unsafe fn target(&self, area: Area) -> Target<'_, T> {
        // SAFETY: the caller's contract.
        let region = |output| unsafe { Output::region(output, area) };
        Target {
            activator: &self.activator,
            norm: self.norm.as_ref().map(|norm| RowNorm {
                norm,
                first_channel: area.start / self.positions % self.channels,
                step: usize::from(area.pitch == self.positions),
            }),
            residual: self.residual.map(|residual| &residual[area.start..]),
            output: region(&self.output),
            argument: self.argument.as_ref().map(region),
        }
    }

    /// # Safety
    ///
    /// Every element must have been written through a [`Target`].
    pub(super) unsafe fn finish(self) -> ConvOutputs<Vec<T>> {
        // SAFETY: the caller's contract, and a target writes the same elements of both.
        let finish = |output| unsafe { Output::finish(output) };
        ConvOutputs { output: finish(self.output), argument: self.argument.map(finish) }
    }
}

impl<T: Float> Target<'_, T> {
    /// Stores `sums`, plus their `bias`, in one `row` from `column` on.
    #[inline(always)]
    pub(super) fn store_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        [row, column]: [usize; 2],
        sums: &[T],
        bias: T,
    ) {
        self.finish_row(simd, [row, column], sums, row_affine(self.norm, row, bias));
    }

    /// Stores the whole of `rows`. Their `sums` are `pitch` apart, and any `bias` has one entry for each.
    pub(super) fn store_rows<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        (sums, pitch): (&[T], usize),
        bias: Option<&[T]>,
    ) {
        let area = self.output.area();
        let row_sums = move |index: usize| &sums[index * pitch..][..area.len];
        let row_bias = move |index: usize| bias.map_or(T::ZERO, |bias| bias[index]);
        let is_clamp = self.activator.clamp.is_some() && self.argument.is_none();
        let norm = self.norm;
        simd.vectorize(
            #[inline(always)]
            move || match (self.activator.bounds(simd), self.residual) {
                // Apart from the general case, so that a short row costs little to begin.
                (Some(bounds), None) if is_clamp => self.output.write_rows(
                    simd,
                    rows.clone(),
                    #[inline(always)]
                    |index| {
                        (
                            row_sums(index),
                            row_affine(norm, rows.start + index, row_bias(index)).splat(simd),
                        )
                    },
                    #[inline(always)]
                    |(sums, affine), piece| {
                        simd.clamp(affine.of(simd, piece.load(simd, sums)), bounds)
                    },
                ),
                _ => {
                    for (index, row) in rows.enumerate() {
                        self.store_row(simd, [row, 0], row_sums(index), row_bias(index));
                    }
                }
            },
        );
    }

    /// Stores the whole of `rows`, one for each lane of `sums`.
    pub(super) fn store_channels<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        sums: ChannelSums<S::Vector>,
    ) {
        if self.activator.clamp.is_none() || self.argument.is_some() {
            return self.store_staged(simd, rows, sums);
        }
        let Area { pitch, len, .. } = self.output.area();
        simd.vectorize(
            #[inline(always)]
            move || {
                let affine = self.lane_affine(simd, rows.start, sums.bias);
                let bounds = self.activator.bounds(simd).expect("a clamp");
                let residual = self.residual.map(|residual| &residual[rows.start * pitch..]);
                self.output.write_squares(
                    simd,
                    rows,
                    0..len,
                    #[inline(always)]
                    |position| affine.of(simd, sums.vectors[position * sums.pitch]),
                    #[inline(always)]
                    |row, piece, values| match residual {
                        Some(residual) => simd.clamp(
                            simd.add(values, piece.load(simd, &residual[row * pitch..])),
                            bounds,
                        ),
                        None => simd.clamp(values, bounds),
                    },
                );
            },
        );
    }

    /// Has `fetches` fetch some `rows` that will be stored soon.
    pub(super) fn queue(&self, rows: Range<usize>, fetches: &mut FetchQueue) {
        let area = Area { start: 0, ..self.output.area() }.with_rows(rows);
        fetches.push(self.output.ahead(0).cast::<T>(), area);
        self.residual.inspect(|residual| fetches.push(residual.as_ptr(), area));
    }

    #[inline(always)]
    fn finish_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        [row, column]: [usize; 2],
        values: &[T],
        affine: Affine<T>,
    ) {
        let residual =
            self.residual.map(|residual| &residual[row * self.output.area().pitch + column..]);
        let arguments = Arguments { values, affine, residual };
        if let Some(argument) = &mut self.argument {
            arguments.finish_staged(simd, Activation::Identity, argument, [row, column]);
        }
        arguments.finish(simd, self.activator, &mut self.output, [row, column]);
    }

    /// The bias and the norm of the channels from `row` on.
    #[inline(always)]
    fn lane_affine<S: Simd<Elem = T>>(
        &self,
        simd: S,
        row: usize,
        bias: S::Vector,
    ) -> Affine<S::Vector> {
        let [scale, shift] = match self.norm {
            Some(RowNorm { norm, first_channel, .. }) => norm.of_lanes(simd, first_channel + row),
            None => [simd.splat(T::ONE), simd.zero()],
        };
        Affine { centre: simd.sub(simd.zero(), bias), scale, shift }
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
                let affine = self.lane_affine(simd, rows.start, sums.bias);
                for columns in parts(0..self.output.area().len, STAGED) {
                    let lanes = Lanes { count: rows.len(), pitch: STAGED };
                    write_transposed(
                        simd,
                        buffer,
                        lanes,
                        columns.len(),
                        #[inline(always)]
                        |i| affine.of(simd, sums.vectors[(columns.start + i) * sums.pitch]),
                    );
                    for (row, values) in rows.clone().zip(buffer.chunks(STAGED)) {
                        let identity = Affine { centre: T::ZERO, scale: T::ONE, shift: T::ZERO };
                        self.finish_row(
                            simd,
                            [row, columns.start],
                            &values[..columns.len()],
                            identity,
                        );
                    }
                }
            },
        );
    }
}
