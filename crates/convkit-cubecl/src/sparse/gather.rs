//! The numbers of the rows that a stage will gather.
//!
//! They are read a stage ahead of the rows themselves, so that no load waits for its address.

use cubecl::prelude::*;

use crate::block::{ABSENT, Loader, Stage};

#[derive(CubeType)]
pub(super) struct Gather {
    /// One for each round of the stage, or [`ABSENT`].
    rows: Array<u32>,
    #[cube(comptime)]
    rounds: usize,
}

#[cube]
impl Gather {
    pub(super) fn new(#[comptime] loader: Loader) -> Gather {
        let rounds = comptime![loader.rounds()];
        Gather { rows: Array::<u32>::new(rounds), rounds }
    }

    /// Reads the rows of the `stage`'s positions from `list[first..]`, which must have them all.
    pub(super) fn read_all<E: Float, W: Size>(
        &mut self,
        stage: &Stage<E, W>,
        list: &Array<u32>,
        first: u32,
    ) {
        #[unroll]
        for round in 0..comptime![self.rounds] {
            let position = select(stage.has(round), stage.position(round), 0u32);
            self.rows[round] = list[(first + position) as usize];
        }
    }

    /// The same from `list[first..end]`. The positions past that are absent.
    pub(super) fn read<E: Float, W: Size>(
        &mut self,
        stage: &Stage<E, W>,
        list: &Array<u32>,
        first: u32,
        end: u32,
    ) {
        #[unroll]
        for round in 0..comptime![self.rounds] {
            let at = first + stage.position(round);
            self.rows[round] = ABSENT.runtime();
            if at < end {
                self.rows[round] = list[at as usize];
            }
        }
    }

    /// Has the `stage` fetch those rows, each of which takes `row_loads`.
    pub(super) fn aim<E: Float, W: Size>(&self, stage: &mut Stage<E, W>, row_loads: u32) {
        #[unroll]
        for round in 0..comptime![self.rounds] {
            let row = self.rows[round];
            stage.aim(round, row * row_loads, row != ABSENT);
        }
    }
}
