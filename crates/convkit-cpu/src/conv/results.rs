//! The tensors that a convolution's last pass reads and writes, in whichever type they are stored.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};
use convkit_geometry::Activation;
use convkit_geometry::conv::{Conv, ConvOutputs};

use crate::activation::activate;
use crate::context::Context;
use crate::fetch_queue::FetchQueue;
use crate::finish::{Activator, Affine, Arguments, STAGED};
use crate::float::Float;
use crate::half_types::HalfType;
use crate::output::{Output, Region};
use crate::parts::{Area, parts};
use crate::pieces::{Piece, for_each_piece};
use crate::simd::Simd;
use crate::widening::widen_first;

/// Those of one call.
pub(super) struct Results<'a, E> {
    residual: Option<&'a [E]>,
    output: Output<E>,
    argument: Option<Output<E>>,
}

/// The same area of each.
pub(super) struct Regions<'a, E> {
    /// From the area's first element on.
    pub residual: Option<&'a [E]>,
    pub output: Region<'a, E>,
    pub argument: Option<Region<'a, E>>,
}

impl<'a, E: Pod + Send> Results<'a, E> {
    pub(super) fn new(context: &Context, conv: &Conv, residual: Option<&'a [E]>) -> Self {
        let len = conv.geometry.result_layout(conv.pass()).iter().product();
        let output = || Output::new(context, len);
        Self { residual, output: output(), argument: conv.epilogue.keeps_argument.then(output) }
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
    #[inline(always)]
    pub(super) unsafe fn regions(&self, area: Area) -> Regions<'_, E> {
        // SAFETY: the caller's contract.
        let region = |output| unsafe { Output::region(output, area) };
        Regions {
            residual: self.residual.map(|residual| &residual[area.start..]),
            output: region(&self.output),
            argument: self.argument.as_ref().map(region),
        }
    }

    /// The outputs, each wrapped by `stored`.
    ///
    /// # Safety
    ///
    /// Every element of each must have been written.
    pub(super) unsafe fn finish<T>(self, stored: impl Fn(Vec<E>) -> T) -> ConvOutputs<T> {
        // SAFETY: the caller's contract.
        let finish = |output| stored(unsafe { Output::finish(output) });
        ConvOutputs { output: finish(self.output), argument: self.argument.map(finish) }
    }
}

impl<'a, E: Pod> Regions<'a, E> {
    /// Has `fetches` fetch an `area`, counted from their first element.
    pub(super) fn queue(&self, area: Area, fetches: &mut FetchQueue) {
        fetches.push(self.output.ahead(0).cast::<E>(), area);
        self.residual.inspect(|residual| fetches.push(residual.as_ptr(), area));
    }

    /// Whether each value can go from a register to the output, with no buffer between.
    #[inline(always)]
    pub(super) fn only_clamps<T>(&self, activator: &Activator<T>) -> bool {
        activator.clamp.is_some() && self.argument.is_none()
    }

    #[inline(always)]
    fn residual_at(&self, [row, column]: [usize; 2]) -> Option<&'a [E]> {
        self.residual.map(|residual| &residual[row * self.output.area().pitch + column..])
    }
}

/// Some sums of one channel, and where they go.
#[derive(Clone, Copy)]
pub(super) struct RowSums<'a, T> {
    pub values: &'a [T],
    pub affine: Affine<T>,
    /// The row and the column of the first.
    pub place: [usize; 2],
}

impl<T: Float> Regions<'_, T> {
    /// Finishes the whole of `rows`, one for each lane of a `column`, where it [`Self::only_clamps`].
    #[inline(always)]
    pub(super) fn clamp_channels<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        activator: &Activator<T>,
        rows: Range<usize>,
        column: impl Fn(usize) -> S::Vector,
    ) {
        let Area { pitch, len, .. } = self.output.area();
        let bounds = activator.bounds(simd).expect("a clamp");
        let residual = self.residual_at([rows.start, 0]);
        self.output.write_squares(
            simd,
            rows,
            0..len,
            column,
            #[inline(always)]
            |row, piece, values| match residual {
                Some(residual) => {
                    simd.clamp(simd.add(values, piece.load(simd, &residual[row * pitch..])), bounds)
                }
                None => simd.clamp(values, bounds),
            },
        );
    }

    #[inline(always)]
    pub(super) fn finish_row<S: Simd<Elem = T>>(
        &mut self,
        simd: S,
        activator: &Activator<T>,
        RowSums { values, affine, place }: RowSums<T>,
    ) {
        let arguments = Arguments { values, affine, residual: self.residual_at(place) };
        if let Some(argument) = &mut self.argument {
            arguments.finish_staged(simd, Activation::Identity, argument, place);
        }
        arguments.finish(simd, activator, &mut self.output, place);
    }
}

impl<'a> Regions<'a, u16> {
    /// As [`Self::clamp_channels`], for a `half` type.
    #[inline(always)]
    pub(super) fn clamp_half_channels<S: Simd>(
        &mut self,
        simd: S,
        half: HalfType,
        activator: &Activator<S::Elem>,
        rows: Range<usize>,
        column: impl Fn(usize) -> S::Vector,
    ) {
        let Area { pitch, .. } = self.output.area();
        let bounds = activator.bounds(simd).expect("a clamp");
        let residual = self.residual_at([rows.start, 0]);
        self.output.write_narrowed_squares(
            simd,
            half,
            rows,
            column,
            #[inline(always)]
            |row, piece, values| match residual {
                Some(residual) => simd.clamp(
                    simd.add(values, widen_first(simd, half, &residual[row * pitch + piece.at..])),
                    bounds,
                ),
                None => simd.clamp(values, bounds),
            },
        );
    }

    /// As [`Self::finish_row`], for a `half` type.
    #[inline(always)]
    pub(super) fn finish_half_row<S: Simd>(
        &mut self,
        simd: S,
        half: HalfType,
        activator: &Activator<S::Elem>,
        sums: RowSums<S::Elem>,
    ) {
        let Some(bounds) = activator.bounds(simd).filter(|_| self.argument.is_none()) else {
            return self.finish_staged(simd, half, activator.activation, sums);
        };
        let argument = self.arguments(simd, half, sums);
        self.output.write_narrowed(
            simd,
            half,
            sums.place,
            sums.values.len(),
            #[inline(always)]
            |piece| simd.clamp(argument(piece), bounds),
        );
    }

    /// What the activation is applied to, in each piece of `sums`.
    #[inline(always)]
    fn arguments<'b, S: Simd>(
        &self,
        simd: S,
        half: HalfType,
        sums: RowSums<'b, S::Elem>,
    ) -> impl Fn(Piece) -> S::Vector + use<'a, 'b, S> {
        let affine = sums.affine.splat(simd);
        let residual = self.residual_at(sums.place);
        #[inline(always)]
        move |piece| {
            let argument = affine.of(simd, piece.load(simd, sums.values));
            match residual {
                Some(bits) => simd.add(argument, widen_first(simd, half, &bits[piece.at..])),
                None => argument,
            }
        }
    }

    /// For any activation, and for an argument that is kept.
    #[inline(never)]
    fn finish_staged<S: Simd>(
        &mut self,
        simd: S,
        half: HalfType,
        activation: Activation,
        sums: RowSums<S::Elem>,
    ) {
        let [row, column] = sums.place;
        simd.vectorize(
            #[inline(always)]
            || {
                let mut staged = [simd.zero(); STAGED];
                for part in parts(0..sums.values.len(), STAGED * S::LANES) {
                    let (place, len) = ([row, column + part.start], part.len());
                    let own = RowSums { values: &sums.values[part], place, ..sums };
                    let argument = self.arguments(simd, half, own);
                    let staged = &mut staged[..len.div_ceil(S::LANES)];
                    for_each_piece::<S>(
                        len,
                        #[inline(always)]
                        |piece| staged[piece.vector::<S>()] = argument(piece),
                    );
                    if let Some(kept) = &mut self.argument {
                        kept.write_narrowed(simd, half, place, len, |piece| {
                            staged[piece.vector::<S>()]
                        });
                    }
                    activate(simd, activation, cast_slice_mut(staged));
                    self.output.write_narrowed(simd, half, place, len, |piece| {
                        staged[piece.vector::<S>()]
                    });
                }
            },
        );
    }
}
