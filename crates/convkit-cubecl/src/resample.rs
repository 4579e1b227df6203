//! Average pools, resizing and padding. A team gathers one element of a few planes, forward and
//! backward alike, so the gradient needs no atomics. It is one unit unless the image shrinks a lot.

use std::mem::discriminant;

use convkit_geometry::operator::{Input, Output};
use convkit_geometry::resample::{Resample, Sampling, Table};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::{Real, kernel_argument};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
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
        spans_per_target: WideDivisor,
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
            levels(&self.operator),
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

/// For the longest sum that the options allow, in an image of any size.
fn levels(operator: &Resample) -> Levels {
    let most_sources = |sampling| match (sampling, operator.transposed) {
        (Sampling::Average { kernel, .. }, _) => kernel,
        (Sampling::Resize { .. } | Sampling::Pad { .. }, false) => 2,
        (Sampling::Resize { .. } | Sampling::Pad { .. }, true) | (Sampling::Adaptive, _) => {
            usize::MAX
        }
    };
    // The axes that a tensor lacks come first, and the others are all of one kind.
    let [z, y, x] = operator.geometry.lines().map(|line| line.sampling);
    let is_present = |sampling: &Sampling| discriminant(sampling) == discriminant(&x);
    let sources = [z, y, x].into_iter().filter(is_present).map(most_sources);
    Runs::LONG.levels(sources.fold(1, usize::saturating_mul).min(i32::MAX as usize), 1)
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
        spans_per_target: WideDivisor::new(table.spans_per_target),
        weight_step: WEIGHT_WORDS * table.weight_step as u32,
    }
}

/// Neighbouring sources of one target.
#[derive(CubeType, Clone, Copy)]
struct Span {
    first: u32,
    count: u32,
    first_weight: u32,
}

#[cube]
fn span_of(words: &Array<u32>, line: Line, target: u32, number: u32) -> Span {
    let span = target * line.spans_per_target.value + number;
    let at = (line.first_word + SPAN_WORDS * span) as usize;
    Span { first: words[at], count: words[at + 1], first_weight: words[at + 2] }
}

/// Of the `number`th source of a span.
#[cube]
fn weight_of<A: Float>(words: &Array<u32>, line: Line, span: Span, number: u32) -> A {
    let at = (span.first_weight + number * line.weight_step) as usize;
    let mut weight = A::cast_from(f32::reinterpret(words[at]));
    let bytes = A::type_size();
    if comptime![bytes > size_of::<f32>()] {
        weight += A::cast_from(f32::reinterpret(words[at + 1]));
    }
    weight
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
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let job = job_of(planes, team_number(teams, CUBE_POS as u32));
    let (target_row, target_x) = div_rem(job.result, x.targets);
    let (target_z, target_y) = div_rem(target_row, y.targets);
    let (member_row, first_x) = div_rem(member(teams), x.members);
    let (first_z, first_y) = div_rem(member_row, y.members);
    let plane_len = z.sources * y.sources * x.sources;
    // A box is one span of each axis. Only the gradient of a padding has more than one.
    let boxes = z.spans_per_target.value * y.spans_per_target.value * x.spans_per_target.value;

    let mut sums = Sums::<A>::new(unit_planes, levels);
    for number in 0..select(job.planes == 0, 0u32, boxes) {
        let (box_row, box_x) = div_rem(number, x.spans_per_target);
        let (box_z, box_y) = div_rem(box_row, y.spans_per_target);
        let span_z = span_of(words, z, target_z, box_z);
        let span_y = span_of(words, y, target_y, box_y);
        let span_x = span_of(words, x, target_x, box_x);
        for at_z in range_stepped(first_z, span_z.count, z.members.value) {
            let weight_z = weight_of::<A>(words, z, span_z, at_z);
            for at_y in range_stepped(first_y, span_y.count, y.members.value) {
                let row_weight = weight_z * weight_of::<A>(words, y, span_y, at_y);
                let row = (span_z.first + at_z) * y.sources + span_y.first + at_y;
                for at_x in range_stepped(first_x, span_x.count, x.members.value) {
                    let weight = row_weight * weight_of::<A>(words, x, span_x, at_x);
                    let source = row * x.sources + span_x.first + at_x;
                    #[unroll]
                    for plane in 0..unit_planes {
                        let value = input[(plane_start(job, plane, plane_len) + source) as usize];
                        sums.add_product(plane, weight, A::cast_from(value));
                    }
                    sums.end_step();
                }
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
