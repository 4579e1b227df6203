//! The last pass of norms and convolutions: a scale and a shift, a residual, an activation, the store.

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::Activation;

use crate::activation::activate;
use crate::float::Float;
use crate::output::Region;
use crate::parts::parts;
use crate::pieces::{Piece, for_each_piece};
use crate::simd::Simd;

/// Vectors that are staged at once, for an activation that is no clamp.
pub(crate) const STAGED: usize = 32;

/// `(x - centre) * scale + shift`, in numbers or in vectors.
#[derive(Clone, Copy)]
pub(crate) struct Affine<T> {
    pub centre: T,
    pub scale: T,
    pub shift: T,
}

impl<T: Copy> Affine<T> {
    #[inline(always)]
    pub(crate) fn splat<S: Simd<Elem = T>>(self, simd: S) -> Affine<S::Vector> {
        Affine {
            centre: simd.splat(self.centre),
            scale: simd.splat(self.scale),
            shift: simd.splat(self.shift),
        }
    }

    #[inline(always)]
    pub(crate) fn of<S: Simd<Vector = T>>(self, simd: S, x: T) -> T {
        simd.mul_add(simd.sub(x, self.centre), self.scale, self.shift)
    }
}

/// An activation, as the kernels apply it. A clamp costs two instructions in their own loops.
#[derive(Clone, Copy)]
pub(crate) struct Activator<T> {
    pub activation: Activation,
    /// The bounds for [`Simd::clamp`], if it is one.
    pub clamp: Option<[T; 2]>,
}

impl<T: Float> Activator<T> {
    pub(crate) fn new(activation: Activation) -> Self {
        let bounds = match activation {
            Activation::Identity => Some([f64::NAN; 2]),
            Activation::Relu => Some([0.0, f64::NAN]),
            Activation::Relu6 => Some([0.0, 6.0]),
            _ => None,
        };
        Self { activation, clamp: bounds.map(|bounds| bounds.map(T::from_f64)) }
    }

    /// The bounds of the clamp in every lane, if it is one.
    #[inline(always)]
    pub(crate) fn bounds<S: Simd<Elem = T>>(self, simd: S) -> Option<[S::Vector; 2]> {
        let [low, high] = self.clamp?;
        Some([simd.splat(low), simd.splat(high)])
    }
}

/// What an activation is applied to: `affine(values) + residual`, in one channel.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a, T> {
    pub values: &'a [T],
    pub affine: Affine<T>,
    /// At least as long as the values.
    pub residual: Option<&'a [T]>,
}

impl<T: Float> Arguments<'_, T> {
    /// Writes their activations to one `row` of `region`, from `column` on.
    #[inline(always)]
    pub(crate) fn finish<S: Simd<Elem = T>>(
        self,
        simd: S,
        activator: &Activator<T>,
        region: &mut Region<T>,
        [row, column]: [usize; 2],
    ) {
        let Some(bounds) = activator.bounds(simd) else {
            return self.finish_staged(simd, activator.activation, region, [row, column]);
        };
        let len = self.values.len();
        let affine = self.affine.splat(simd);
        let residual = self.residual.map(|residual| &residual[..len]);
        region.write_with(
            simd,
            row,
            column,
            len,
            #[inline(always)]
            |piece| simd.clamp(argument(simd, piece, self.values, affine, residual), bounds),
        );
    }

    /// As [`Self::finish`], for any activation.
    #[inline(never)]
    pub(crate) fn finish_staged<S: Simd<Elem = T>>(
        self,
        simd: S,
        activation: Activation,
        region: &mut Region<T>,
        [row, column]: [usize; 2],
    ) {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut staged = [simd.zero(); STAGED];
                for part in parts(0..self.values.len(), STAGED * S::LANES) {
                    let residual = self.residual.map(|residual| &residual[part.clone()]);
                    let own = Self { values: &self.values[part.clone()], residual, ..self };
                    let staged = own.stage(simd, &mut staged);
                    activate(simd, activation, cast_slice_mut(staged));
                    region.write::<S>(row, column + part.start, &cast_slice(staged)[..part.len()]);
                }
            },
        );
    }

    /// Computes them into the start of `buffer`, and returns that.
    #[inline(always)]
    pub(crate) fn stage<S: Simd<Elem = T>>(
        self,
        simd: S,
        buffer: &mut [S::Vector],
    ) -> &mut [S::Vector] {
        let affine = self.affine.splat(simd);
        let staged = &mut buffer[..self.values.len().div_ceil(S::LANES)];
        for_each_piece::<S>(
            self.values.len(),
            #[inline(always)]
            |piece| {
                staged[piece.vector::<S>()] =
                    argument(simd, piece, self.values, affine, self.residual)
            },
        );
        staged
    }
}

#[inline(always)]
fn argument<S: Simd>(
    simd: S,
    piece: Piece,
    values: &[S::Elem],
    affine: Affine<S::Vector>,
    residual: Option<&[S::Elem]>,
) -> S::Vector {
    let argument = affine.of(simd, piece.load(simd, values));
    match residual {
        Some(residual) => simd.add(argument, piece.load(simd, residual)),
        None => argument,
    }
}
