//! The last pass of every convolution kernel: the norm, the residual and the activation, then the store.
//!
//! Sums go through it while they are still in the first-level cache. Each kernel adds the bias
//! itself, since it costs nothing where a sum starts or ends.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs, Epilogue};

use super::fixed_norm::FixedNorm;
use crate::activation::activate;
use crate::context::Context;
use crate::copy::add_row;
use crate::float::Float;
use crate::output::{Output, Region};
use crate::parts::{Area, even_part, parts};
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed};

/// The most positions that are finished together where the lanes hold channels.
const STAGED: usize = 32;

/// The outputs of one call.
pub(super) struct Destination<'a, T> {
    epilogue: Epilogue,
    is_fused: bool,
    norm: Option<FixedNorm<T>>,
    residual: Option<&'a [T]>,
    output: Output<T>,
    argument: Option<Output<T>>,
}

/// What one task may write of a [`Destination`].
pub(super) struct Target<'a, T> {
    epilogue: &'a Epilogue,
    is_fused: bool,
    norm: Option<&'a FixedNorm<T>>,
    /// From the region's first element on.
    residual: Option<&'a [T]>,
    output: Region<'a, T>,
    argument: Option<Region<'a, T>>,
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
        let len = conv.geometry.result_layout(conv.pass()).iter().product();
        let norm = FixedNorm::of(conv, inputs);
        let argument = epilogue.keeps_argument.then(|| Output::new(context, len));
        let output = Output::new(context, len);
        Self {
            epilogue,
            is_fused: epilogue.is_fused(),
            norm,
            residual: inputs.residual,
            output,
            argument,
        }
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
            epilogue: &self.epilogue,
            is_fused: self.is_fused,
            norm: self.norm.as_ref(),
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
    /// Stores `sums` from `column` on in one row. It may overwrite them.
    #[inline(always)]
    pub(super) fn store_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
        sums: &mut [T],
    ) {
        if self.is_fused {
            self.finish_row(simd, row, column, sums);
        } else {
            self.output.write::<S>(row, column, sums);
        }
    }

    /// Stores the whole of `rows`, one for each lane of `sums`.
    #[inline(always)]
    pub(super) fn store_channels<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        sums: ChannelSums<S::Vector>,
    ) {
        let len = self.output.area().len;
        if self.is_fused {
            self.finish_channels(simd, rows, sums);
        } else {
            self.output.write_transposed(
                simd,
                rows,
                0..len,
                #[inline(always)]
                |position| sums.at(simd, position),
            );
        }
    }

    /// Starts fetching a row that will be stored soon. Any row is harmless.
    #[inline(always)]
    pub(super) fn prefetch(&self, row: usize) {
        self.output.prefetch(row, 0, self.output.area().len);
    }

    fn finish_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        row: usize,
        column: usize,
        sums: &mut [T],
    ) {
        let at = row * self.output.area().pitch + column;
        simd.vectorize(
            #[inline(always)]
            || {
                if let Some(norm) = self.norm {
                    norm.apply_to_row(self.output.area().start + at, sums);
                }
                if let Some(residual) = self.residual {
                    add_row(simd, sums, &residual[at..][..sums.len()], 1);
                }
                if let Some(argument) = &mut self.argument {
                    argument.write::<S>(row, column, sums);
                }
                activate(simd, self.epilogue.activation, sums);
                self.output.write::<S>(row, column, sums);
            },
        );
    }

    fn finish_channels<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        rows: Range<usize>,
        sums: ChannelSums<S::Vector>,
    ) {
        let Area { start, pitch, len, .. } = self.output.area();
        let lanes = Lanes { count: rows.len(), pitch };
        simd.vectorize(
            #[inline(always)]
            || {
                let mut staged = [simd.zero(); STAGED];
                let norm = self.norm.map(
                    #[inline(always)]
                    |norm| norm.of_lanes(simd, start + rows.start * pitch),
                );
                for columns in parts(0..len, even_part(len, STAGED)) {
                    let staged = &mut staged[..columns.len()];
                    let residual =
                        self.residual.map(|all| &all[rows.start * pitch + columns.start..]);
                    sums.stage(simd, columns.start, norm, staged);
                    if let Some(residual) = residual {
                        add_transposed(simd, residual, lanes, staged);
                    }
                    if let Some(argument) = &mut self.argument {
                        argument
                            .write_transposed(simd, rows.clone(), columns.clone(), |i| staged[i]);
                    }
                    activate(simd, self.epilogue.activation, cast_slice_mut(staged));
                    self.output.write_transposed(simd, rows.clone(), columns, |i| staged[i]);
                }
            },
        );
    }
}

impl<V: Copy> ChannelSums<'_, V> {
    #[inline(always)]
    fn at<S: Simd<Vector = V>>(self, simd: S, position: usize) -> V {
        simd.add(self.vectors[position * self.pitch], self.bias)
    }

    /// Fills `staged` with the positions from `first` on, times a `norm`'s scale and plus its shift.
    #[inline(always)]
    fn stage<S: Simd<Vector = V>>(
        self,
        simd: S,
        first: usize,
        norm: Option<[V; 2]>,
        staged: &mut [V],
    ) {
        for (i, slot) in staged.iter_mut().enumerate() {
            let sum = self.at(simd, first + i);
            *slot = match norm {
                Some([scale, shift]) => simd.mul_add(sum, scale, shift),
                None => sum,
            };
        }
    }
}

/// Adds the `lanes` of `rows` to `sums`.
#[inline(always)]
fn add_transposed<S: Simd>(simd: S, rows: &[S::Elem], lanes: Lanes, sums: &mut [S::Vector]) {
    // Some columns are loaded twice, and must be added once.
    let mut added = 0;
    load_transposed(
        simd,
        rows,
        lanes,
        sums.len(),
        #[inline(always)]
        |i, column| {
            if i == added {
                sums[i] = simd.add(sums[i], column);
                added += 1;
            }
        },
    );
}
