//! The count, the mean and the squared deviations of some values, found in one pass.
//!
//! A value is added by Welford's update, and two tallies are merged by that of Chan, Golub and LeVeque.
//! Both lose accuracy where a mean is large beside the deviations. So the mean is kept in two parts:
//! a *pivot*, which is one of the values, and an offset from it. Equal values then have exactly
//! their mean.

use cubecl::prelude::*;

use crate::grid::UNITS;
use crate::non_finite::finite_or_nan;
use crate::norm::formulas::Scaling;
use crate::teams::{Teams, later_member, member};

pub(super) const TALLY_LEN: usize = 4;

/// A vector, so that one load fetches it.
pub(super) type Tally<A> = Vector<A, Const<TALLY_LEN>>;

const COUNT: usize = 0;
const PIVOT: usize = 1;
const OFFSET: usize = 2;
const SQUARES: usize = 3;

#[cube]
pub(super) fn empty_tally<A: Float>() -> Tally<A> {
    Vector::new(A::from_int(0))
}

/// With one more `value`, if that `counts`.
#[cube]
pub(super) fn with_value<A: Float>(tally: Tally<A>, value: A, counts: bool) -> Tally<A> {
    let zero = A::from_int(0);
    let pivot = select(tally[COUNT] == zero, value, tally[PIVOT]);
    let count = tally[COUNT] + select(counts, A::from_int(1), zero);
    let deviation = select(counts, (value - pivot) - tally[OFFSET], zero);
    let moved = deviation * per_value::<A>(count);
    let mut result = Vector::<A, Const<TALLY_LEN>>::new(count);
    result[PIVOT] = pivot;
    result[OFFSET] = tally[OFFSET] + moved;
    result[SQUARES] = fma(deviation, deviation - moved, tally[SQUARES]);
    result
}

/// Keeps the smaller pivot. Were the larger an outlier, its rounding would spoil the mean.
#[cube]
pub(super) fn merged<A: Float>(left: Tally<A>, right: Tally<A>) -> Tally<A> {
    let zero = A::from_int(0);
    let is_smaller = left[COUNT] != zero && left[PIVOT].abs() <= right[PIVOT].abs();
    let keeps_left = right[COUNT] == zero || is_smaller;
    let kept = select(keeps_left, left, right);
    let other = select(keeps_left, right, left);

    let count = kept[COUNT] + other[COUNT];
    let distance = (other[PIVOT] - kept[PIVOT]) + (other[OFFSET] - kept[OFFSET]);
    let deviation = select(other[COUNT] == zero, zero, distance);
    let moved = deviation * (other[COUNT] / count.max(A::from_int(1)));
    let mut result = Vector::<A, Const<TALLY_LEN>>::new(count);
    result[PIVOT] = kept[PIVOT];
    result[OFFSET] = kept[OFFSET] + moved;
    result[SQUARES] = fma(moved * kept[COUNT], deviation, kept[SQUARES] + other[SQUARES]);
    result
}

/// An exact division would be half of the loop. This one is within two roundings.
#[cube(fast_math = FastMath::all())]
fn per_value<A: Float>(count: A) -> A {
    A::from_int(1) / count.max(A::from_int(1))
}

/// Gives the first member its team's tally, merged in a fixed order. Every unit must call it.
#[cube]
pub(super) fn team_tally<A: Float>(tally: Tally<A>, teams: Teams) -> Tally<A> {
    let mut shared = SharedMemory::<Tally<A>>::new(UNITS);
    let own = UNIT_POS as usize;
    shared[own] = tally;
    let mut half = teams.size / 2;
    while half > 0 {
        sync_cube();
        if member(teams) < half {
            shared[own] = merged::<A>(shared[own], shared[later_member(teams, half)]);
        }
        half /= 2;
    }
    // The next call may overwrite what the last round reads.
    sync_cube();
    shared[own]
}

/// The mean and the variance of a whole set.
#[cube]
pub(super) fn moments_of<A: Float>(tally: Tally<A>, scaling: Scaling) -> (A, A) {
    let variance = tally[SQUARES] / A::cast_from(scaling.set_len);
    (
        finite_or_nan::<A>(tally[PIVOT] + tally[OFFSET], scaling.non_finite),
        finite_or_nan::<A>(variance, scaling.non_finite),
    )
}
