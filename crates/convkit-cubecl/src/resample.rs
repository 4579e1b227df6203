//! Average pools, resizing and padding. A unit gathers one element, forward and backward alike, so
//! the gradient needs no atomics.

use convkit_geometry::operator::{Input, Output};
use convkit_geometry::resample::{Resample, Table};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::{Real, kernel_argument};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Sums};
use crate::types::U32;

/// A span is its first source, its count, and the word where its first weight starts.
const SPAN_WORDS: u32 = 3;
/// A weight is the bits of a [`Real`].
const WEIGHT_WORDS: u32 = 2;

kernel_argument! {
    /// One axis, and where its table is among the words of all three.
    Line as LineLaunch {
        sources: u32,
        targets: u32,
        first_word: u32,
        spans_per_target: u32,
        /// Words from one source's weight to the next one's.
        weight_step: u32,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ResamplePlan {
    operator: Resample,
}

impl Kernel for ResamplePlan {
    type Operator = Resample;

    fn plan(operator: &Resample, _: &Context) -> Self {
        Self { operator: operator.clone() }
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
        let [z, y, x] = [0, 1, 2].map(|axis| append(&mut words, &tables[axis], sources[axis]));
        gather::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            input.arg(),
            gpu.upload(&words).arg(),
            output.arg(),
            z.arg(),
            y.arg(),
            x.arg(),
            [gpu.element, gpu.accumulator],
        );
    }
}

/// Appends the weights of `table` and then its spans to `words`.
fn append(words: &mut Vec<u32>, table: &Table, sources: usize) -> Line {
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
        targets: table.targets() as u32,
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
    #[define(E, A)] _types: [StorageType; 2],
) {
    let unit = unit_number();
    if unit as usize >= output.len() {
        terminate!();
    }
    let target_x = unit % x.targets;
    let target_y = unit / x.targets % y.targets;
    let slice = unit / (x.targets * y.targets);
    let target_z = slice % z.targets;
    let plane = slice / z.targets;
    let count_y = term_count(words, y, target_y);
    let count_x = term_count(words, x, target_x);
    let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    for number_z in 0..term_count(words, z, target_z) {
        let (source_z, weight_z) = term::<A>(words, z, target_z, number_z);
        for number_y in 0..count_y {
            let (source_y, weight_y) = term::<A>(words, y, target_y, number_y);
            let row = ((plane * z.sources + source_z) * y.sources + source_y) * x.sources;
            for number_x in 0..count_x {
                let (source_x, weight_x) = term::<A>(words, x, target_x, number_x);
                let value = A::cast_from(input[(row + source_x) as usize]);
                sum.add_product(0usize, weight_z * weight_y * weight_x, value);
                sum.end_step();
            }
        }
    }
    output[unit as usize] = E::cast_from(sum.total(0usize));
}
