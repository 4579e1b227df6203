//! Long sums with few results are cut into shares, which a second kernel adds in order.

use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{BUSY_CUBES, cubes_for, unit_number, units};
use crate::levels::sum_stepped;

/// All the shares of one result together.
const SHARES_BYTES: usize = 16 << 20;
/// Terms of one unit, where the shares' memory allows. This saves registers for [`crate::levels`],
/// and stays clear of drivers that cap shader loops. Accuracy does not depend on it.
const LONGEST_RUN: usize = 8192;

/// How a sum is cut.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shares {
    pub count: usize,
    /// Terms in each.
    pub terms: usize,
}

/// A sum to cut.
pub(crate) struct Sum {
    pub terms: usize,
    /// Terms that a cube takes in one step.
    pub step: usize,
    /// Units that each keep their own running sum of one result.
    pub runs: usize,
    /// Cubes that one share needs.
    pub cubes: usize,
    pub results: usize,
}

impl Shares {
    pub(crate) fn of(sum: Sum) -> Self {
        /// Fewer steps do not pay for a cube's set-up.
        const FEWEST_STEPS: usize = 12;
        let for_speed = (BUSY_CUBES / sum.cubes).min(sum.terms / (FEWEST_STEPS * sum.step));
        let for_length = sum.terms.div_ceil(LONGEST_RUN * sum.runs);
        let count =
            for_speed.max(for_length).min(SHARES_BYTES / (sum.results * size_of::<f32>())).max(1);
        let terms = sum.terms.div_ceil(count).max(1).next_multiple_of(sum.step);
        Self { count: sum.terms.div_ceil(terms).max(1), terms }
    }
}

/// A value to add to each channel of a result `[.., channels, positions]`.
#[derive(Clone, Copy)]
pub(crate) struct Bias<'a> {
    pub values: &'a Buffer,
    pub positions: usize,
}

impl<R: Runtime> Gpu<R> {
    /// Fills `result` from a `launch` that writes one copy of it for each share.
    pub(crate) fn in_shares(
        &self,
        shares: Shares,
        result: &Buffer,
        bias: Option<Bias>,
        launch: impl FnOnce(&Buffer, Option<&Buffer>),
    ) {
        if shares.count == 1 {
            return launch(result, bias.map(|bias| bias.values));
        }
        let parts = self.empty(shares.count * result.len(), self.accumulator);
        launch(&parts, None);
        self.add_shares(&parts, result, bias);
    }

    /// With the bias, or with zero.
    pub(crate) fn fill(&self, result: &Buffer, bias: Option<Bias>) {
        self.add_shares(&self.empty(0, self.element), result, bias);
    }

    /// Sums the copies of `result` in `parts`; zero if there are none.
    pub(crate) fn add_shares(&self, parts: &Buffer, result: &Buffer, bias: Option<Bias>) {
        add_shares::launch(
            &self.client,
            cubes_for(result.len()),
            units(),
            parts.arg(),
            bias.map(|bias| bias.values.arg()).into(),
            result.arg(),
            bias.map_or(1, |bias| bias.positions as u32),
            [parts.element(), result.element()],
        );
    }

    /// Adds `part` to `total`, which has the same length and type.
    pub(crate) fn add_to(&self, total: &Buffer, part: &Buffer) {
        let grid = cubes_for(total.len());
        add_to::launch(&self.client, grid, units(), total.arg(), part.arg(), total.element());
    }
}

#[cube(launch)]
fn add_to<A: Float>(total: &mut Array<A>, part: &Array<A>, #[define(A)] _type: StorageType) {
    let at = unit_number() as usize;
    if at < total.len() {
        total[at] += part[at];
    }
}

#[cube(launch)]
fn add_shares<A: Float, E: Float>(
    parts: &Array<A>,
    bias: &ComptimeOption<Array<E>>,
    result: &mut Array<E>,
    positions: u32,
    #[define(A, E)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    if at < result.len() {
        let sum = sum_stepped::<A>(parts, at, parts.len(), result.len());
        result[at] = E::cast_from(sum + bias_of::<E, A>(bias, at as u32 / positions));
    }
}

/// The bias of a channel, which may be counted across batch items; zero without one.
#[cube]
pub(crate) fn bias_of<E: Float, A: Float>(bias: &ComptimeOption<Array<E>>, channel: u32) -> A {
    #[comptime]
    match bias {
        ComptimeOption::Some(bias) => A::cast_from(bias[channel as usize % bias.len()]),
        ComptimeOption::None => A::from_int(0),
    }
}
