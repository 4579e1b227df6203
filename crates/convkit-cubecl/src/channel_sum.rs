//! The gradient of a bias.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::gpu::{Gpu, GpuError};
use crate::grid::{UNITS, cubes, sum_across_units, units};
use crate::shares::{Shares, Sum};

impl<R: Runtime> Gpu<R> {
    /// The sum of each channel of `values`, which has the shape `[outer, channels, positions]`.
    pub fn channel_sum(
        &self,
        values: &Handle,
        [outer, channels, positions]: [usize; 3],
    ) -> Result<Handle, GpuError> {
        let values =
            self.operand(values, outer.saturating_mul(channels).saturating_mul(positions))?;
        self.check_len(channels)?;
        let result = self.empty(channels, self.element);
        if values.len() == 0 {
            self.add_shares(&values, &result, None);
            return Ok(result.into_handle());
        }
        let terms = outer * positions;
        let shares =
            Shares::of(Sum { terms, step: UNITS, runs: UNITS, cubes: channels, results: channels });
        self.in_shares(shares, &result, None, |parts, _| {
            channel_sum::launch(
                &self.client,
                cubes(parts.len()),
                units(),
                values.arg(),
                parts.arg(),
                channels as u32,
                positions as u32,
                terms as u32,
                shares.terms as u32,
                [self.element, self.accumulator, parts.element()],
            );
        });
        Ok(result.into_handle())
    }
}

/// One cube for each share of each channel.
#[cube(launch)]
fn channel_sum<E: Float, A: Float, O: Float>(
    values: &Array<E>,
    parts: &mut Array<O>,
    channels: u32,
    positions: u32,
    terms: u32,
    share_terms: u32,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    if CUBE_POS >= parts.len() {
        terminate!();
    }
    let channel = CUBE_POS as u32 % channels;
    let first = CUBE_POS as u32 / channels * share_terms;
    let mut sum = A::from_int(0);
    for term in range_stepped(first + UNIT_POS, terms.min(first + share_terms), CUBE_DIM) {
        let item = term / positions;
        sum +=
            A::cast_from(values[((item * (channels - 1) + channel) * positions + term) as usize]);
    }
    let mut sums = SharedMemory::<A>::new(UNITS);
    sums[UNIT_POS as usize] = sum;
    sum_across_units(&mut sums, 1usize);
    if UNIT_POS == 0 {
        parts[CUBE_POS] = O::cast_from(sums[0]);
    }
}
