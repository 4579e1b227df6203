//! Average pools, resizing and padding. A team gathers one element of a few planes, forward and
//! backward alike, so the gradient needs no atomics. It is one unit unless the image shrinks a lot.

use convkit_geometry::operator::{Input, Output};
use convkit_geometry::resample::{Resample, Table};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::{Real, kernel_argument};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::planes::{Planes, job_of, plane_start, store_result};
use crate::teams::{Teams, member, team_number, team_sum};
use crate::types::U32;
use crate::wide_divisor::{WideDivisor, div_rem};

/// A span is its first source, its count, and the word where its first weight starts.
const SPAN_WORDS: u32 = 3;
/// A weight is the bits of a [`Real`].
const WEIGHT_WORDS: u32 = 2;
/// Sources that a unit takes before its team grows.
const UNIT_SOURCES: usize = 8;

kernel_argument! {
    /// One axis, and where its table is among the words of all three.
    Line as LineLaunch {
        sources: u32,
        targets: WideDivisor,
        /// Members of a team that share the sources along this axis.
        members: WideDivisor,
        first_word: u32,
        spans_per_target: u32,
        /// Words from one source's weight to the next one's.
        weight_step: u32,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ResamplePlan {
    operator: Resample,
    /// A team's, along depth, height and width.
    members: [usize; 3],
    teams: Teams,
    planes: Planes,
    unit_planes: usize,
}

impl Kernel for ResamplePlan {
    type Operator = Resample;

    fn plan(operator: &Resample, Context { tuning, .. }: &Context) -> Self {
        let members = team_shape(operator);
        let size = members.iter().product();
        let targets = operator.targets().iter().product();
        Self {
            operator: operator.clone(),
            members,
            teams: Teams::contiguous(size),
            planes: Planes::new(operator.geometry.planes(), targets, size, tuning),
            unit_planes: tuning.unit_planes,
        }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        let [spans, weights] = self.operator.most_table_entries();
        let words = spans * SPAN_WORDS as usize + weights * WEIGHT_WORDS as usize;
        vec![Allocation::scratch(words, U32)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let tables = self.operator.tables();
        let sources = self.operator.sources();
        let mut words = Vec::new();
        let [z, y, x] = [0, 1, 2]
            .map(|axis| append(&mut words, &tables[axis], sources[axis], self.members[axis]));
        gather::launch(
            &gpu.client,
            cubes((self.planes.jobs as usize).div_ceil(self.teams.count())),
            units(),
            input.arg(),
            gpu.upload(&words).arg(),
            output.arg(),
            z.arg(),
            y.arg(),
            x.arg(),
            self.planes.arg(),
            self.teams.arg(),
            self.unit_planes,
            [gpu.element, gpu.accumulator],
        );
    }
}

/// The members of a team along depth, height and width. Width comes first: its sources are neighbours.
fn team_shape(operator: &Resample) -> [usize; 3] {
    let [sources, targets] = [operator.sources(), operator.targets()];
    let [z, y, x] = [0, 1, 2].map(|axis| sources[axis].div_ceil(targets[axis]));
    let size = (z * y * x / UNIT_SOURCES).next_power_of_two().min(UNITS);
    let across = x.next_power_of_two().min(size);
    let down = y.next_power_of_two().min(size / across);
    [size / (across * down), down, across]
}

/// Appends the weights of `table` and then its spans to `words`.
fn append(words: &mut Vec<u32>, table: &Table, sources: usize, members: usize) -> Line {
    let first_weight = words.len() as u32;
    for Real { high, low } in table.weights.iter().copied().map(Real::new) {
        words.extend([high, low].map(f32::to_bits));
    }
    let first_word = words.len() as u32;
    for span in &table.spans {
        words.extend([span.first, span.count, first_weight + WEIGHT_WORDS * span.weight]);
    }
    Line {
        sources: sources as u32,
        targets: WideDivisor::new(table.targets()),
        members: WideDivisor::new(members),
        first_word,
        spans_per_target: table.spans_per_target as u32,
        weight_step: WEIGHT_WORDS * table.weight_step as u32,
    }
}

/// The number of sources of `target`, in all its spans.
#[cube]
fn term_count(words: &Array<u32>, line: Line, target: u32) -> u32 {
    let mut count = 0u32;
    for span in 0..line.spans_per_target {
        count += words[span_at(line, target, span) + 1];
    }
    count
}

#[cube]
fn span_at(line: Line, target: u32, span: u32) -> usize {
    (line.first_word + SPAN_WORDS * (target * line.spans_per_target + span)) as usize
}

/// One source of `target`, and its weight.
#[cube]
fn term<A: Float>(words: &Array<u32>, line: Line, target: u32, number: u32) -> (u32, A) {
    let mut at = span_at(line, target, 0u32);
    let mut index = number;
    while index >= words[at + 1] {
        index -= words[at + 1];
        at += SPAN_WORDS as usize;
    }
    let weight = (words[at + 2] + index * line.weight_step) as usize;
    let high = A::cast_from(f32::reinterpret(words[weight]));
    let low = A::cast_from(f32::reinterpret(words[weight + 1]));
    (words[at] + index, high + low)
}

#[cube(launch)]
fn gather<E: Float, A: Float>(
    input: &Array<E>,
    words: &Array<u32>,
    output: &mut Array<E>,
    z: Line,
    y: Line,
    x: Line,
    planes: Planes,
    teams: Teams,
    #[comptime] unit_planes: usize,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let job = job_of(planes, team_number(teams, CUBE_POS as u32));
    let (target_row, target_x) = div_rem(job.result, x.targets);
    let (target_z, target_y) = div_rem(target_row, y.targets);
    let (member_row, first_x) = div_rem(member(teams), x.members);
    let (first_z, first_y) = div_rem(member_row, y.members);
    let count_z = select(job.planes == 0, 0u32, term_count(words, z, target_z));
    let count_y = term_count(words, y, target_y);
    let count_x = term_count(words, x, target_x);
    let plane_len = z.sources * y.sources * x.sources;

    let mut sums = Sums::<A>::new(unit_planes, comptime![Levels::ANY_LENGTH]);
    for number_z in range_stepped(first_z, count_z, z.members.value) {
        let (source_z, weight_z) = term::<A>(words, z, target_z, number_z);
        for number_y in range_stepped(first_y, count_y, y.members.value) {
            let (source_y, weight_y) = term::<A>(words, y, target_y, number_y);
            let row = (source_z * y.sources + source_y) * x.sources;
            for number_x in range_stepped(first_x, count_x, x.members.value) {
                let (source_x, weight_x) = term::<A>(words, x, target_x, number_x);
                let weight = weight_z * weight_y * weight_x;
                #[unroll]
                for plane in 0..unit_planes {
                    let value =
                        input[(plane_start(job, plane, plane_len) + row + source_x) as usize];
                    sums.add_product(plane, weight, A::cast_from(value));
                }
                sums.end_step();
            }
        }
    }
    #[unroll]
    for plane in 0..unit_planes {
        let mut sum = sums.total(plane);
        if teams.size > 1 {
            sum = team_sum::<A>(sum, teams);
        }
        if member(teams) == 0 {
            store_result::<E>(output, planes, job, plane, E::cast_from(sum));
        }
    }
}
