//! Cuts the items into strips of columns.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::norm::{NormGeometry, NormInputs, Sets};

use crate::context::Context;
use crate::finish::Affine;
use crate::float::Float;
use crate::norm::factor::lane_factor;
use crate::parallel::Workers;
use crate::parts::{Area, even_part, part, parts};
use crate::pieces::for_each_piece;
use crate::simd::Simd;

pub(in crate::norm) const NAME: &str = "Columns";
/// The most vectors across a strip.
pub(super) const MOST_VECTORS: usize = 32;
/// The most channels. They bound the sums that a task of the backward pass hands back.
const MOST_CHANNELS: usize = 4096;
/// The values of a strip, unless it is one vector wide.
const STRIP_VALUES: usize = 48 << 10;
const MOST_TASKS: usize = 256;

/// A number for each column of a strip.
pub(super) type Row<S> = [<S as Simd>::Vector; MOST_VECTORS];

/// Whether the kernels can do this norm.
pub(in crate::norm) fn fits(geometry: &NormGeometry) -> bool {
    geometry.sets() == Sets::Positions && geometry.layout()[1] <= MOST_CHANNELS
}

pub(super) struct Strips<S> {
    pub simd: S,
    pub context: Context,
    pub geometry: NormGeometry,
    pub workers: Workers,
    pub channels: usize,
    positions: usize,
    /// Columns in a strip.
    width: usize,
    count: usize,
}

pub(super) struct Strip {
    /// Its columns, counted through all the items.
    pub sets: Range<usize>,
    pub area: Area,
    /// Values from here to the next strip.
    pub ahead: usize,
}

impl<S: Simd> Strips<S> {
    pub(super) fn new(simd: S, geometry: &NormGeometry, context: &Context) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let vectors = (STRIP_VALUES / (channels * S::LANES)).min(MOST_VECTORS);
        let width = even_part(positions.div_ceil(S::LANES), vectors) * S::LANES;
        Self {
            simd,
            context: *context,
            geometry: geometry.clone(),
            workers: Workers::for_moving(context, 2 * batch * channels * positions),
            channels,
            positions,
            width,
            count: batch * positions.div_ceil(width),
        }
    }

    /// The strips of each task. They depend on the shape alone.
    pub(super) fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        let fewest = STRIP_VALUES.div_ceil(self.channels * self.width);
        parts(0..self.count, self.count.div_ceil(MOST_TASKS).max(fewest))
    }

    pub(super) fn get(&self, index: usize) -> Strip {
        let per_item = self.positions.div_ceil(self.width);
        let item = index / per_item;
        let columns = part(self.positions, self.width, index % per_item);
        let is_last = columns.end == self.positions;
        Strip {
            sets: item * self.positions + columns.start..item * self.positions + columns.end,
            ahead: if is_last {
                self.channels * self.positions - columns.start
            } else {
                self.width
            },
            area: Area::block(
                item * self.channels..(item + 1) * self.channels,
                columns,
                self.positions,
            ),
        }
    }
}

impl Strip {
    /// Its values in one `channel` of a `tensor`.
    #[inline(always)]
    pub(super) fn row<'a, T>(&self, tensor: &'a [T], channel: usize) -> &'a [T] {
        &tensor[self.area.start + channel * self.area.pitch..][..self.area.len]
    }
}

/// Takes a strip's values to a mean of 0 and a variance of 1.
pub(super) struct Standardiser<'a, S: Simd> {
    simd: S,
    means: &'a [S::Elem],
    /// One over each column's deviation.
    pub factors: Row<S>,
}

impl<'a, S: Simd> Standardiser<'a, S> {
    #[inline(always)]
    pub(super) fn new(
        strips: &Strips<S>,
        strip: &Strip,
        inputs: &NormInputs<&'a [S::Elem]>,
    ) -> Self {
        let epsilon = S::Elem::from_f64(strips.geometry.epsilon());
        let mut factors = [strips.simd.zero(); MOST_VECTORS];
        for (factor, &variance) in
            cast_slice_mut(&mut factors).iter_mut().zip(&inputs.variance[strip.sets.clone()])
        {
            *factor = lane_factor(variance, epsilon);
        }
        Self { simd: strips.simd, means: &inputs.mean[strip.sets.clone()], factors }
    }

    /// Standardises one row of the strip into `buffer`.
    #[inline(always)]
    pub(super) fn stage<'b>(&self, values: &[S::Elem], buffer: &'b mut Row<S>) -> &'b [S::Elem] {
        let simd = self.simd;
        for_each_piece::<S>(
            values.len(),
            #[inline(always)]
            |piece| {
                let deviations = simd.sub(piece.load(simd, values), piece.load(simd, self.means));
                buffer[piece.vector::<S>()] =
                    simd.mul(deviations, self.factors[piece.vector::<S>()]);
            },
        );
        &cast_slice(buffer)[..values.len()]
    }
}

/// What the norm does to the standardised values of a `channel`.
#[inline(always)]
pub(super) fn affine<T: Float>(inputs: &NormInputs<&[T]>, channel: usize) -> Affine<T> {
    Affine { centre: T::ZERO, scale: inputs.gamma[channel], shift: inputs.beta[channel] }
}
