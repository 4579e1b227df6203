//! The whole shape of a stage: whether it fits, what it costs, and how long its sums may grow.

use super::blocking::{Blocking, USUAL_UNITS};
use super::machine::Machine;
use super::panel::Loader;
use super::search::balanced;
use crate::tuning::Tuning;

/// A unit adds up to this many terms in one running sum, and then carries it into a second.
const RUN_TERMS: usize = 128;
/// The most terms of one cube. Two levels in registers then lose at most 7e-6 of the sum, and the one
/// level of matrix units less than rounding it to f16 does.
const LONGEST_SUM: usize = RUN_TERMS * RUN_TERMS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Staging {
    pub blocking: Blocking,
    /// Of the operand that gives the rows.
    pub left: Loader,
    /// Of the one that gives the columns.
    pub right: Loader,
    /// The steps of a worker in one stage.
    pub steps: usize,
    pub machine: Machine,
}

impl Staging {
    /// What one stage adds to a sum.
    pub(crate) fn terms(self) -> usize {
        self.steps * self.blocking.step_terms()
    }

    /// The stages between two carries.
    pub(crate) fn run_stages(self) -> usize {
        match self.blocking.matrices {
            Some(_) => self.most_stages(),
            None => RUN_TERMS / self.terms(),
        }
    }

    /// The stages that one cube may sum.
    pub(crate) fn most_stages(self) -> usize {
        LONGEST_SUM / self.terms()
    }

    /// How many of a sum's `stages` one cube takes, when the unsplit sums would fill so many `cubes`.
    pub(crate) fn split_stages(self, stages: usize, cubes: usize, tuning: &Tuning) -> usize {
        let for_speed = stages / tuning.full_cubes.div_ceil(cubes);
        // Each slice leaves a copy of the tile to be added up, so a sliced cube should sum more.
        let slices = self.blocking.slices;
        let worthwhile =
            (tuning.split_k_fewest_terms * slices.min(2) / (self.terms() * slices)).max(1);
        balanced(stages, for_speed.max(worthwhile).min(self.most_stages()))
    }

    /// Whether it stays within a cube's shared memory, a unit's registers and the instruction cache.
    pub(crate) fn fits(self) -> bool {
        let (most_registers, most_terms) = match self.machine {
            Machine { matrices: Some(_), .. } if self.factor_bytes() < 4 => (88, 320),
            Machine { matrices: Some(_), .. } => (48, 320),
            Machine { shares_totals: true, .. } => (64, 40),
            _ => (44, 40),
        };
        self.shared_bytes() <= self.machine.shared_bytes
            && self.blocking.units() <= self.blocking.most_units()
            && self.fetch_registers() <= most_registers
            && self.terms() <= most_terms
    }

    fn shared_bytes(self) -> usize {
        let panels = [self.left.panel, self.right.panel];
        let factors: usize = panels.iter().map(|panel| panel.vectors() * panel.width()).sum();
        let sums = self.blocking.exit_len() + self.shared_totals();
        factors * self.factor_bytes() + sums * size_of::<f32>()
    }

    /// The totals that are kept in shared memory.
    pub(super) fn shared_totals(self) -> usize {
        let blocking = self.blocking;
        if self.machine.shares_totals { blocking.unit_sums() * blocking.units() } else { 0 }
    }

    fn factor_bytes(self) -> usize {
        self.machine.matrices.map_or(size_of::<f32>(), |matrices| matrices.factor.size())
    }

    /// What holds the next stage and its addresses.
    fn fetch_registers(self) -> usize {
        let registers = |loader: Loader| {
            // Gathered rows have their numbers read ahead too.
            let offsets = loader.rounds() * if loader.channels_last { 2 } else { 1 };
            loader.loads() * (loader.load_width * self.factor_bytes()).div_ceil(4) + offsets
        };
        registers(self.left) + registers(self.right)
    }

    /// About how many cycles the units of a cube spend on one stage, all added up.
    pub(crate) fn cycles(self) -> usize {
        /// A load, and two instructions for its address.
        const LOAD_CYCLES: usize = 3;
        /// Two barriers, and the loop itself.
        const STAGE_CYCLES: usize = 40;
        /// Units are scheduled so many at a time.
        const WARP: usize = 32;
        let fetch =
            |loader: Loader| LOAD_CYCLES * (loader.loads() + loader.rounds()) + loader.stores();
        let unit = self.steps * self.blocking.step_cycles() + fetch(self.left) + fetch(self.right);
        let units = self.blocking.units().next_multiple_of(WARP);
        // A small cube holds as much shared memory as a usual one, and leaves schedulers idle.
        let idle = USUAL_UNITS.saturating_sub(units) / 4;
        (unit + STAGE_CYCLES) * (units + idle)
    }
}
