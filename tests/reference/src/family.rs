//! The operators to test, in families that share kernels.

use convkit_geometry::Op;
use fastrand::Rng;

use crate::ops::{self, with_bias};
use crate::random::{self, Common};
use crate::sample::Sample;
use crate::{huge, large, long_sums};

/// Operators that share kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Family {
    Conv,
    Winograd,
    Sparse,
    Row,
    Columns,
    Norm,
    /// Convolutions with a norm, a residual or an activation.
    Fused,
    Pool,
    /// Average pools, resizing and padding.
    Resample,
    /// Activations alone, the gated linear unit, and joining tensors.
    Activation,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 10] = [
        Self::Conv,
        Self::Winograd,
        Self::Sparse,
        Self::Row,
        Self::Columns,
        Self::Norm,
        Self::Fused,
        Self::Pool,
        Self::Resample,
        Self::Activation,
    ];

    /// Every pass of one random small geometry.
    pub fn random(self, rng: &mut Rng) -> Vec<Op> {
        let common = Common::draw(rng);
        match self {
            Self::Conv => random::conv(rng, common),
            Self::Winograd => random::winograd(rng),
            Self::Sparse => random::sparse(rng, common),
            Self::Row => random::row(rng, common),
            Self::Columns => random::columns(rng, common),
            Self::Norm => random::norm(rng, common),
            Self::Fused => random::fused(rng, common),
            Self::Pool => random::pool(rng, common),
            Self::Resample => random::resample(rng, common),
            Self::Activation => random::activations(rng, common),
        }
    }

    /// Every pass of geometries that need several blocks, tasks and splits of a sum.
    pub fn large(self, rng: &mut Rng) -> impl Iterator<Item = Sample> {
        self.large_ops(rng).into_iter().flat_map(move |alike| {
            // One slow answer serves them all.
            let first = Sample::new(rng, alike[0].clone());
            let has_bias = first.inputs.get("bias").is_some();
            alike.into_iter().map(move |op| Sample { op: with_bias(op, has_bias), ..first.clone() })
        })
    }

    /// The operators of [`Self::large`]. Those of one list differ only in their algorithm.
    pub fn large_ops(self, rng: &mut Rng) -> Vec<Vec<Op>> {
        let ops = match self {
            Self::Conv => large::conv(),
            Self::Winograd => return large::winograd(),
            Self::Sparse => large::sparse(rng),
            Self::Row => large::row(),
            Self::Columns => large::columns(),
            Self::Norm => large::norm(),
            Self::Fused => large::fused(),
            Self::Pool => large::pool(),
            Self::Resample => large::resample(),
            Self::Activation => large::activations(),
        };
        ops.into_iter().map(|op| vec![op]).collect()
    }

    /// Each long sum twice: on equal values, which round worst, and on random ones, which show
    /// whether a term is misplaced.
    pub fn long_sums(self, rng: &mut Rng) -> impl Iterator<Item = Sample> {
        let both = |op: Op| [Sample::constant(op.clone(), 0.1), Sample::new(rng, op)];
        self.long_sum_ops().into_iter().flat_map(both)
    }

    /// The operators of [`Self::long_sums`].
    pub fn long_sum_ops(self) -> Vec<Op> {
        match self {
            Self::Conv => long_sums::conv(),
            Self::Winograd => long_sums::winograd(),
            Self::Sparse => long_sums::sparse(),
            Self::Row => long_sums::row(),
            Self::Columns => long_sums::columns(),
            Self::Norm => long_sums::norm(),
            Self::Fused => long_sums::fused(),
            Self::Pool => long_sums::pool(),
            Self::Resample => long_sums::resample(),
            Self::Activation => long_sums::activations(),
        }
    }

    /// Every pass of one geometry of up to 2^36 elements, which can be planned but not run.
    ///
    /// A kernel map must be built, so a sparse geometry is huge only in its channels.
    pub fn huge(self, rng: &mut Rng) -> Vec<Op> {
        match self {
            Self::Conv => ops::conv(huge::shape(rng).geometry()),
            Self::Winograd => ops::conv(huge::winograd(rng)),
            Self::Sparse => huge::sparse(rng),
            Self::Row => huge::row(rng),
            Self::Columns => huge::columns(rng),
            Self::Norm => huge::norm(rng),
            Self::Fused => huge::fused(rng),
            Self::Pool => huge::pool(rng),
            Self::Resample => huge::resample(rng),
            Self::Activation => huge::activations(rng),
        }
    }
}
