//! What both kernels do with an operator's tables.

use std::ops::Range;

use convkit_geometry::operator::Operator;
use convkit_geometry::resample::{Resample, Span, Table};

use crate::context::Context;
use crate::float::Float;
use crate::parallel::Workers;
use crate::permutes::Terms;
use crate::simd::Simd;

/// The tables of depth, height and width.
pub(super) fn tables<T: Float>(operator: &Resample) -> [Table<T>; 3] {
    operator.tables().map(|table| table.convert(T::from_f64))
}

/// The tags are the weights.
impl<T: Float> Terms<T> for [Table<T>; 3] {
    const NO_TAG: T = T::ONE;

    #[inline(always)]
    fn join(outer: T, inner: T) -> T {
        outer * inner
    }

    #[inline(always)]
    fn for_each(&self, axis: usize, target: usize, mut visit: impl FnMut(usize, T)) {
        let table = &self[axis];
        for &span in table.spans_of(target..target + 1) {
            for source in span.sources() {
                visit(source, table.weight(span, source));
            }
        }
    }
}

/// The most that [`tables`] holds.
pub(super) fn table_bytes<T>(operator: &Resample) -> usize {
    let [spans, weights] = operator.most_table_entries();
    spans * size_of::<Span>() + weights * (size_of::<f64>() + size_of::<T>())
}

/// As many as the operator's values keep busy.
pub(super) fn workers(operator: &Resample, context: &Context) -> Workers {
    Workers::for_moving(context, operator.inputs().input.len() + operator.outputs().output.len())
}

/// Adds to `sum` the terms of `span` that lie in `sources`. The first of those is `vectors[0]`, and
/// each further one is `pitch` later.
#[inline(always)]
pub(super) fn add_terms<S: Simd>(
    simd: S,
    table: &Table<S::Elem>,
    span: Span,
    sources: &Range<usize>,
    (vectors, pitch): (&[S::Vector], usize),
    mut sum: S::Vector,
) -> S::Vector {
    let Range { start, end } = span.sources();
    for source in start.max(sources.start)..end.min(sources.end) {
        let weight = simd.splat(table.weight(span, source));
        sum = simd.mul_add(weight, vectors[(source - sources.start) * pitch], sum);
    }
    sum
}
