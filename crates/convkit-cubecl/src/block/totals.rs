//! The second level of a unit's sums, which its runs are carried into.

use cubecl::prelude::*;

use super::staging::Staging;

/// `[unit rows, unit columns]`. Only one of its two places is used.
#[derive(CubeType)]
pub(super) struct Totals<A: Float> {
    registers: Array<A>,
    /// With the units last, so that no two share a bank.
    shared: SharedMemory<A>,
    #[cube(comptime)]
    staging: Staging,
}

#[cube]
impl<A: Float> Totals<A> {
    pub(super) fn new(#[comptime] staging: Staging) -> Totals<A> {
        let len = comptime![staging.blocking.unit_sums()];
        let mut totals = Totals::<A> {
            registers: Array::<A>::new(len),
            shared: SharedMemory::<A>::new(comptime![staging.shared_totals().max(1)]),
            staging,
        };
        #[unroll]
        for at in 0..len {
            totals.set(at, A::from_int(0));
        }
        totals
    }

    pub(super) fn get(&self, at: usize) -> A {
        let staging = comptime![self.staging];
        if comptime![staging.machine.shares_totals] {
            self.shared[at * comptime![staging.blocking.units()] + UNIT_POS as usize]
        } else {
            self.registers[at]
        }
    }

    pub(super) fn set(&mut self, at: usize, total: A) {
        let staging = comptime![self.staging];
        if comptime![staging.machine.shares_totals] {
            self.shared[at * comptime![staging.blocking.units()] + UNIT_POS as usize] = total;
        } else {
            self.registers[at] = total;
        }
    }

    /// Those of a `row`. The rows must be taken in order, each once.
    ///
    /// In registers the later rows move up, since an index that varies would push them out to memory.
    pub(super) fn take_row(&mut self, row: u32) -> Sequence<A> {
        let staging = comptime![self.staging];
        let is_shared = comptime![staging.machine.shares_totals];
        let columns = comptime![staging.blocking.unit_columns()];
        let mut totals = Sequence::<A>::new();
        #[unroll]
        for column in 0..columns {
            if is_shared {
                totals.push(self.get(row as usize * columns + column));
            } else {
                totals.push(self.registers[column]);
            }
        }
        if comptime![!is_shared] {
            #[unroll]
            for at in columns..comptime![staging.blocking.unit_sums()] {
                self.registers[comptime![at - columns]] = self.registers[at];
            }
        }
        totals
    }
}
