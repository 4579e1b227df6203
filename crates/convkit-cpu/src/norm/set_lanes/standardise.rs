//! The means, factors, gammas and betas of a strip's lanes.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::norm::NormInputs;

use super::strips::{MOST_VECTORS, Strip, Strips};
use crate::float::Float;
use crate::norm::factor::lane_factor;
use crate::simd::Simd;

/// Gamma or beta, laid out so that the columns of neighbouring sets are one load.
pub(super) struct Parameter<'a, S: Simd> {
    simd: S,
    /// `[rows, pitch]`. Each row runs on into its own start for a vector's length.
    values: Cow<'a, [S::Elem]>,
    /// It is 1 if there is one column, which then fills every lane.
    pitch: usize,
}

impl<'a, S: Simd> Parameter<'a, S> {
    pub(super) fn bytes(strips: &Strips<S>) -> usize {
        let len = if strips.columns == 1 { 0 } else { strips.rows * (strips.columns + S::LANES) };
        len * size_of::<S::Elem>()
    }

    fn new(strips: &Strips<S>, by_channel: &'a [S::Elem]) -> Self {
        let Strips { simd, columns, rows, .. } = *strips;
        if columns == 1 {
            return Self { simd, values: by_channel.into(), pitch: 1 };
        }
        let pitch = columns + S::LANES;
        let mut values = Vec::with_capacity(rows * pitch);
        for row in 0..rows {
            values.extend(by_channel[row..].iter().step_by(rows).cycle().take(pitch));
        }
        Self { simd, values: values.into(), pitch }
    }

    /// The values in `row` of the sets from `column` on.
    #[inline(always)]
    pub(super) fn at(&self, row: usize, column: usize) -> S::Vector {
        match self.pitch {
            1 => self.simd.splat(self.values[row]),
            pitch => self.simd.load(&self.values[row * pitch + column..]),
        }
    }
}

/// What every strip of one call reads.
pub(super) struct Affine<'a, S: Simd> {
    pub strips: &'a Strips<S>,
    pub inputs: NormInputs<&'a [S::Elem]>,
    pub gamma: Parameter<'a, S>,
    beta: Parameter<'a, S>,
}

/// For each vector of a strip.
pub(super) struct SetValues<S: Simd> {
    means: [S::Vector; MOST_VECTORS],
    /// One over each deviation, and 0 in the lanes past the last set.
    pub factors: [S::Vector; MOST_VECTORS],
    /// That of the first lane.
    pub columns: [usize; MOST_VECTORS],
}

impl<'a, S: Simd> Affine<'a, S> {
    pub(super) fn new(strips: &'a Strips<S>, inputs: NormInputs<&'a [S::Elem]>) -> Self {
        let gamma = Parameter::new(strips, inputs.gamma);
        let beta = Parameter::new(strips, inputs.beta);
        Self { strips, inputs, gamma, beta }
    }

    #[inline(always)]
    pub(super) fn of_strip(&self, strip: &Strip) -> SetValues<S> {
        let zeros = [self.strips.simd.zero(); MOST_VECTORS];
        let columns = vector_columns::<S>(strip.sets.start, self.strips.columns);
        let mut values = SetValues::<S> { means: zeros, factors: zeros, columns };
        cast_slice_mut(&mut values.means)[..strip.sets.len()]
            .copy_from_slice(&self.inputs.mean[strip.sets.clone()]);
        let epsilon = S::Elem::from_f64(self.strips.geometry.epsilon());
        let factors: &mut [S::Elem] = cast_slice_mut(&mut values.factors);
        for (factor, &variance) in factors.iter_mut().zip(&self.inputs.variance[strip.sets.clone()])
        {
            *factor = lane_factor(variance, epsilon);
        }
        values
    }

    /// Loads a `chunk` of the input, less each set's mean and times its factor.
    #[inline(always)]
    pub(super) fn standardised<'b>(
        &self,
        strip: &Strip,
        sets: &SetValues<S>,
        chunk: &Range<usize>,
        buffer: &'b mut [S::Vector],
    ) -> &'b mut [S::Vector] {
        let simd = self.strips.simd;
        let staged = self.strips.load(self.inputs.input, strip, chunk, buffer);
        for (vector, members) in staged.chunks_mut(chunk.len()).enumerate() {
            let mean = sets.means[vector];
            let factor = sets.factors[vector];
            for member in members {
                *member = simd.mul(simd.sub(*member, mean), factor);
            }
        }
        staged
    }

    /// Multiplies a staged `chunk` by gamma, and adds beta.
    #[inline(always)]
    pub(super) fn scale_and_shift(
        &self,
        sets: &SetValues<S>,
        chunk: &Range<usize>,
        staged: &mut [S::Vector],
    ) {
        let Strips { simd, run, rows, .. } = *self.strips;
        let first_row = chunk.start / run;
        for (vector, members) in staged.chunks_mut(chunk.len()).enumerate() {
            for (index, members) in members.chunks_mut(run).enumerate() {
                let row = (first_row + index).min(rows - 1);
                let gamma = self.gamma.at(row, sets.columns[vector]);
                let beta = self.beta.at(row, sets.columns[vector]);
                for member in members {
                    *member = simd.mul_add(*member, gamma, beta);
                }
            }
        }
    }
}

/// The column of each vector's first lane, if that of the first vector holds `set`.
#[inline(always)]
pub(super) fn vector_columns<S: Simd>(set: usize, columns: usize) -> [usize; MOST_VECTORS] {
    let step = S::LANES % columns;
    let mut all = [set % columns; MOST_VECTORS];
    for vector in 1..MOST_VECTORS {
        let next = all[vector - 1] + step;
        all[vector] = if next < columns { next } else { next - columns };
    }
    all
}
