//! Split-K: long sums with few results are split among cubes, and a second kernel adds the partial
//! sums in order.

use std::sync::{Mutex, PoisonError};

use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::Device;
use crate::epilogue::{Channel, Destination, Epilogue, Results, ShaderKey, finish_in};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::levels::sum_stepped;
use crate::tuning::Tuning;

/// The sums to split.
pub(crate) struct Reduction {
    /// Of one result.
    pub terms: usize,
    /// Terms that a cube takes in one step.
    pub step: usize,
    /// Units that each keep their own running sum of one result.
    pub units: usize,
    /// Cubes that one split needs.
    pub cubes: usize,
    pub results: usize,
}

/// How they are split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitK {
    pub splits: usize,
    /// Terms in each: a multiple of the step.
    pub terms: usize,
    results: usize,
}

impl SplitK {
    pub(crate) fn new(reduction: Reduction, tuning: &Tuning) -> Self {
        let Reduction { terms, step, units, cubes, results } = reduction;
        let worthwhile = terms / (tuning.split_k_fewest_steps * step);
        let for_speed = (tuning.busy_cubes / cubes).min(worthwhile);
        let for_length = terms.div_ceil(tuning.split_k_unit_terms * units);
        let affordable = tuning.split_k_sums / results.max(1);
        let splits = for_speed.max(for_length).min(affordable).max(1);
        let split_terms = terms.div_ceil(splits).max(1).next_multiple_of(step);
        Self { splits: terms.div_ceil(split_terms).max(1), terms: split_terms, results }
    }

    pub(crate) fn allocation(self, device: &Device) -> Allocation {
        let len = if self.splits > 1 { self.splits * self.results } else { 0 };
        Allocation::scratch(len, device.accumulator())
    }

    /// Makes room for each split's copy of the output, unless there is just one.
    pub(crate) fn begin<'a, R: Runtime>(
        self,
        gpu: &Gpu<R>,
        destination: Destination<'a>,
    ) -> PartialSums<'a> {
        let len = self.splits * destination.output.len();
        let buffer = (self.splits > 1).then(|| gpu.empty(len, gpu.accumulator));
        PartialSums { buffer, destination }
    }

    /// What [`Self::begin_apart`] allocates.
    pub(crate) fn allocation_apart(self, device: &Device) -> Allocation {
        Allocation::scratch(self.splits * self.results, device.accumulator())
    }

    /// Makes room even for a single split, so that every size runs the same two shaders.
    pub(crate) fn begin_apart<'a, R: Runtime>(
        self,
        gpu: &Gpu<R>,
        destination: Destination<'a>,
    ) -> PartialSums<'a> {
        let buffer = gpu.empty(self.splits * destination.output.len(), gpu.accumulator);
        PartialSums { buffer: Some(buffer), destination }
    }
}

/// Sums on their way to a destination.
#[must_use = "the output is not written until they are added up"]
pub(crate) struct PartialSums<'a> {
    /// `[splits, results]`.
    buffer: Option<Buffer>,
    destination: Destination<'a>,
}

impl PartialSums<'_> {
    /// Where the first kernel writes. The epilogue waits for the whole sum.
    pub(crate) fn destination(&self) -> Destination<'_> {
        self.buffer.as_ref().map_or(self.destination, Destination::plain)
    }

    /// The same, for a kernel that has no epilogue.
    pub(crate) fn buffer(&self) -> &Buffer {
        self.destination().output
    }

    pub(crate) fn add_up<R: Runtime>(self, gpu: &Gpu<R>) {
        if let Some(buffer) = &self.buffer {
            add_up(gpu, buffer, self.destination);
        }
    }
}

/// Sums the copies of the output in `partial_sums`, of which there may be none.
pub(crate) fn add_up<R: Runtime>(gpu: &Gpu<R>, partial_sums: &Buffer, destination: Destination) {
    add_partial_sums::launch(
        &gpu.client,
        cubes_for(destination.output.len()),
        units(),
        partial_sums.arg(),
        destination.epilogue_arg(),
        destination.results_arg(),
        [partial_sums.element(), destination.output.element()],
    );
}

/// As [`add_up`], unless there are no `partial_sums` because these sizes needed no split.
///
/// Even then the first such call runs it on nothing, so that other sizes find its shader compiled.
pub(crate) fn add_up_any<R: Runtime>(
    gpu: &Gpu<R>,
    partial_sums: &Buffer,
    destination: Destination,
) {
    static COMPILED: Mutex<Vec<(u64, ShaderKey)>> = Mutex::new(Vec::new());
    if partial_sums.len() > 0 {
        return add_up(gpu, partial_sums, destination);
    }
    let key = (gpu.key, destination.shader_key());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if !compiled.contains(&key) {
        compiled.push(key);
        let output = &gpu.empty(0, destination.output.element());
        add_up(gpu, partial_sums, Destination { output, ..destination });
    }
}

#[cube(launch)]
fn add_partial_sums<A: Float, O: Float>(
    partial_sums: &Array<A>,
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    #[define(A, O)] _types: [StorageType; 2],
) {
    let at = unit_number() as usize;
    let len = results.output.len();
    if at < len {
        let sum = sum_stepped::<A>(partial_sums, at, partial_sums.len(), len);
        let channel = Channel::<A>::new::<O>(epilogue, at as u32 / epilogue.positions);
        finish_in::<A, O>(epilogue, results, at, sum, &channel);
    }
}
