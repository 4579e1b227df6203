//! Sums over all that belongs to a channel: a bias's gradient, and what a normalisation needs.

use cubecl::prelude::*;

use crate::activation::{Kind, chain};
use crate::argument::{Real, kernel_argument};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, sum_along, units, units_across};
use crate::levels::{Levels, Sums};
use crate::non_finite::is_nan;
use crate::norm::{Affine, affine_of};
use crate::shares::{Shares, Sum};

/// What is summed.
pub(crate) enum Terms<'a> {
    Values,
    /// Two sums: of the squared deviations from a mean, and of the deviations. This many
    /// neighbouring channels share a mean.
    Deviations(&'a Buffer, usize),
    /// Two sums: of a normalised value's gradient times the standardised input, and of the gradient.
    Gradients {
        table: &'a Buffer,
        grad: &'a Buffer,
        kind: Kind,
        slope: Real,
    },
}

kernel_argument! {
    Layout as LayoutLaunch {
        channels: u32,
        positions: u32,
        /// Of one channel.
        terms: u32,
        share_terms: u32,
        /// Neighbouring units that take neighbouring channels.
        across: u32,
    }
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn channel_sum(&self, layout: [usize; 3], values: &Buffer, result: &Buffer) {
        self.sum_terms(layout, values, Terms::Values, result);
    }

    /// `values` is `[outer, channels, positions]`, and not empty.
    pub(crate) fn sum_terms(
        &self,
        [outer, channels, positions]: [usize; 3],
        values: &Buffer,
        terms: Terms,
        result: &Buffer,
    ) {
        let across = if positions == 1 { units_across(channels) } else { 1 };
        let along = UNITS / across;
        let blocks = channels.div_ceil(across);
        let count = outer * positions;
        let shares = Shares::of(Sum {
            terms: count,
            step: along,
            runs: along,
            cubes: blocks,
            results: result.len(),
        });
        let [channels, positions, count, share_terms, across] =
            [channels, positions, count, shares.terms, across].map(|len| len as u32);
        let layout = Layout { channels, positions, terms: count, share_terms, across };
        let (table, sharing, grad, kind, slope) = match terms {
            Terms::Values => (None, 1, None, Kind::Identity, Real::new(0.0)),
            Terms::Deviations(means, sharing) => {
                (Some(means), sharing, None, Kind::Identity, Real::new(0.0))
            }
            Terms::Gradients { table, grad, kind, slope } => {
                (Some(table), 1, Some(grad), kind, slope)
            }
        };
        self.in_shares(shares, result, None, |parts, _| {
            sum_terms::launch(
                &self.client,
                cubes(blocks * shares.count),
                units(),
                values.arg(),
                table.map(Buffer::arg).into(),
                grad.map(Buffer::arg).into(),
                parts.arg(),
                layout.arg(),
                sharing as u32,
                slope.arg(),
                kind,
                [self.element, self.accumulator, parts.element()],
            );
        });
    }
}

/// A cube takes one share of `across` channels.
#[cube(launch)]
fn sum_terms<E: Float, A: Float, O: Float>(
    values: &Array<E>,
    table: &ComptimeOption<Array<A>>,
    grad: &ComptimeOption<Array<E>>,
    parts: &mut Array<O>,
    layout: Layout,
    sharing: u32,
    slope: Real,
    #[comptime] kind: Kind,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let channels = layout.channels;
    let positions = layout.positions;
    let across = layout.across;
    let blocks = channels.div_ceil(across);
    let along = CUBE_DIM / across;
    let share = CUBE_POS as u32 / blocks;
    if share * layout.share_terms >= layout.terms {
        terminate!();
    }
    let channel = CUBE_POS as u32 % blocks * across + UNIT_POS % across;
    let first = share * layout.share_terms + UNIT_POS / across;
    let end = select(channel < channels, layout.terms.min((share + 1) * layout.share_terms), 0u32);

    let zero = A::from_int(0);
    let known = channel.min(channels - 1);
    let mut affine = Affine::<A> { mean: zero, factor: zero, gamma: zero, beta: zero };
    #[comptime]
    if let ComptimeOption::Some(table) = table {
        if grad.is_some() {
            let own = affine_of::<A>(table, known);
            affine.mean = own.mean;
            affine.factor = own.factor;
            affine.gamma = own.gamma;
            affine.beta = own.beta;
        } else {
            affine.mean = table[(known / sharing) as usize];
        }
    }

    // The position and the start of its plane advance with a carry instead of a division.
    let mut position = first % positions;
    let mut plane = (first / positions * channels + channel) * positions;
    let part = along % positions;
    let whole = along / positions * channels * positions;
    let mut sums = Sums::<A>::new(2usize, comptime![Levels::ANY_LENGTH]);
    for _ in range_stepped(first, end, along) {
        let at = (plane + position) as usize;
        let value = A::cast_from(values[at]) - affine.mean;
        #[comptime]
        match grad {
            ComptimeOption::Some(grad) => {
                let standard = value * affine.factor;
                let grad = chain::<A>(
                    fma(standard, affine.gamma, affine.beta),
                    A::cast_from(grad[at]),
                    slope,
                    kind,
                );
                sums.add_product(0usize, grad, standard);
                sums.add_term(1usize, grad);
            }
            ComptimeOption::None => {
                if table.is_some() {
                    sums.add_product(0usize, value, value);
                    sums.add_term(1usize, value);
                } else {
                    sums.add_term(0usize, value);
                }
            }
        }
        sums.end_step();
        let carries = position + part >= positions;
        position += part - select(carries, positions, 0u32);
        plane += whole + select(carries, channels * positions, 0u32);
    }

    let mut own_totals = Vector::<A, Const<2>>::new(sums.total(0usize));
    own_totals[1] = sums.total(1usize);
    if comptime![kind != Kind::Identity] {
        // Without a variance, the activation's slopes are not known either.
        own_totals[1] = select(is_nan::<A>(affine.factor), affine.factor, own_totals[1]);
    }
    let mut shared = SharedMemory::<Vector<A, Const<2>>>::new(UNITS);
    let totals = sum_along::<A, Const<2>>(&mut shared, own_totals, across);
    if UNIT_POS < across && channel < channels {
        if table.is_some() {
            parts[(2 * share * channels + channel) as usize] = O::cast_from(totals[0]);
            parts[((2 * share + 1) * channels + channel) as usize] = O::cast_from(totals[1]);
        } else {
            parts[(share * channels + channel) as usize] = O::cast_from(totals[0]);
        }
    }
}
