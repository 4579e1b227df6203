//! The weight's gradient: for each point, the output gradient's tiles times the input's.

use std::ops::Range;

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, Transform};
use cubecl::prelude::*;

use super::kernel::Stage;
use super::rounds::{Factors, Rounds};
use super::transforms::Transforms;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::split_k::add_up;

/// The most rounds, or sums of rounds, that are added in one running sum.
const LONGEST_RUN: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct WeightGrad {
    transforms: Transforms,
    rounds: Rounds,
}

impl WeightGrad {
    pub(crate) fn new(geometry: &ConvGeometry, tiles: [Tile; 3], context: &Context) -> Self {
        let transforms = Transforms::new(geometry, tiles, Pass::WeightGrad);
        let rounds = Rounds::new(&transforms, context, |tiles| Factors {
            rows: geometry.group_outputs(),
            depth: tiles,
            columns: geometry.group_inputs(),
            matrix_pitches: [tiles, 1],
            image_pitches: [1, tiles],
        });
        Self { transforms, rounds }
    }

    pub(crate) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let scratch = |len| Allocation::scratch(len, device.accumulator());
        let is_narrow = device.element != device.accumulator();
        let copies = usize::from(is_narrow) + further_levels(self.rounds.count());
        let copy = scratch(self.transforms.geometry.result_len(Pass::WeightGrad));
        let sums = scratch(self.transforms.weight_len());
        [vec![sums], vec![copy; copies], self.rounds.allocations(device)].concat()
    }

    pub(crate) fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        grad: &Buffer,
        output: &Buffer,
    ) {
        let summer = Summer { plan: self, gpu, input, grad };
        let rounds = 0..self.rounds.count();
        if output.element() == gpu.accumulator {
            summer.sum_in_levels(rounds, output);
        } else {
            let total = gpu.empty(output.len(), gpu.accumulator);
            summer.sum_in_levels(rounds, &total);
            add_up(gpu, &total, Destination::plain(output));
        }
    }
}

/// Rounds in each part of a sum that is too long for one run.
fn part_len(rounds: usize) -> usize {
    rounds.div_ceil(LONGEST_RUN).max(LONGEST_RUN)
}

/// Levels beyond the first, each of which holds a copy of the weight.
fn further_levels(rounds: usize) -> usize {
    if rounds <= LONGEST_RUN { 0 } else { 1 + further_levels(part_len(rounds)) }
}

/// Adds up the rounds of one call.
struct Summer<'a, R: Runtime> {
    plan: &'a WeightGrad,
    gpu: &'a Gpu<R>,
    input: &'a Buffer,
    grad: &'a Buffer,
}

impl<R: Runtime> Summer<'_, R> {
    /// Sets `total` to the gradient of `rounds`.
    fn sum_in_levels(&self, rounds: Range<usize>, total: &Buffer) {
        if rounds.len() <= LONGEST_RUN {
            return self.sum_in_one_run(rounds, total);
        }
        let len = part_len(rounds.len());
        let second = rounds.start + len;
        self.sum_in_levels(rounds.start..second, total);
        let part = self.gpu.empty(total.len(), total.element());
        for first in (second..rounds.end).step_by(len) {
            self.sum_in_levels(first..rounds.end.min(first + len), &part);
            let cubes = cubes_for(total.len());
            let client = &self.gpu.client;
            add_to::launch(client, cubes, units(), total.arg(), part.arg(), total.element());
        }
    }

    fn sum_in_one_run(&self, rounds: Range<usize>, total: &Buffer) {
        let transforms = &self.plan.transforms;
        let destination = Destination::plain(total);
        for round in rounds.clone() {
            let adds = round > rounds.start;
            let stage = Stage { adds, ..transforms.stage(Transform::WeightGrad) };
            let sums = self.transformed_gradient(round);
            transforms.contract(self.gpu, stage, &sums, destination, transforms.weight());
        }
    }

    fn transformed_gradient(&self, round: usize) -> Buffer {
        let WeightGrad { transforms, rounds } = self.plan;
        let tiles = rounds.tiles(round);
        let source = transforms.image(&transforms.tiling.source, &tiles);
        let result = transforms.image(&transforms.tiling.result, &tiles);
        let inputs = transforms.expand(self.gpu, Transform::Input, self.input, source);
        let grads = transforms.expand(self.gpu, Transform::OutputGrad, self.grad, result);
        rounds.multiply(self.gpu, round, &grads, &inputs)
    }
}

#[cube(launch)]
fn add_to<A: Float>(total: &mut Array<A>, part: &Array<A>, #[define(A)] _type: StorageType) {
    let at = unit_number() as usize;
    if at < total.len() {
        total[at] += part[at];
    }
}
