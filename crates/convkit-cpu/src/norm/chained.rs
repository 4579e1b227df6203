//! Takes a norm's output gradient back through its activation, whose argument is computed again.

use bytemuck::cast_slice;
use convkit_geometry::Activation;

use super::totals::RUN_VECTORS;
use crate::activation::chain;
use crate::copy::gather;
use crate::finish::{Activator, Affine, Arguments};
use crate::pieces::Piece;
use crate::scratch::Scratch;
use crate::simd::Simd;

/// One thread's means to make [`Run`]s.
pub(super) struct Chainer<S: Simd> {
    simd: S,
    activator: Activator<S::Elem>,
    /// The bounds of the activation if it is a clamp, and otherwise none.
    clamp: [S::Elem; 2],
    /// For an activation that is no clamp: a run's arguments, and their gradients.
    arguments: Scratch<S::Vector>,
    chained: Scratch<S::Elem>,
}

/// Up to [`RUN_VECTORS`] of one channel, with the gradients that reach them.
pub(super) struct Run<'a, S: Simd> {
    simd: S,
    input: &'a [S::Elem],
    grad: &'a [S::Elem],
    pub affine: Affine<S::Vector>,
    /// Of a clamp that the gradients have yet to pass.
    bounds: [S::Vector; 2],
}

impl<S: Simd> Chainer<S> {
    pub(super) fn new(simd: S, activation: Activation) -> Self {
        let activator = Activator::new(activation);
        let clamp =
            activator.clamp.or(Activator::new(Activation::Identity).clamp).expect("a clamp");
        let arguments = Scratch::new(RUN_VECTORS);
        Self { simd, activator, clamp, arguments, chained: Scratch::new(RUN_VECTORS * S::LANES) }
    }

    /// The activation was applied to `affine(input)`, and its result has the gradient `grad`.
    #[inline(always)]
    pub(super) fn run<'a>(
        &'a mut self,
        input: &'a [S::Elem],
        affine: Affine<S::Elem>,
        grad: &'a [S::Elem],
    ) -> Run<'a, S> {
        let simd = self.simd;
        let mut grad = &grad[..input.len()];
        if self.activator.clamp.is_none() {
            let arguments = Arguments { values: input, affine, residual: None }
                .stage(simd, &mut self.arguments);
            let chained = &mut self.chained[..grad.len()];
            gather(simd, chained, grad, 1);
            chain(simd, self.activator.activation, cast_slice(arguments), chained);
            grad = chained;
        }
        let [low, high] = self.clamp;
        Run {
            simd,
            input,
            grad,
            affine: affine.splat(simd),
            bounds: [simd.splat(low), simd.splat(high)],
        }
    }
}

impl<S: Simd> Run<'_, S> {
    /// The deviations from the centre, and the gradients of the arguments. Spare lanes are zero.
    #[inline(always)]
    pub(super) fn load(&self, piece: Piece) -> [S::Vector; 2] {
        let Self { simd, affine, bounds, .. } = *self;
        let values = piece.load(simd, self.input);
        let grads = simd.unclamped(affine.of(simd, values), bounds, piece.load(simd, self.grad));
        [piece.trim(simd, simd.sub(values, affine.centre)), grads]
    }
}
