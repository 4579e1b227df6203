//! Sums and averages over each row's sources. Neighbouring units take neighbouring channels.

use std::sync::Arc;

use convkit_geometry::operator::{Input, Output};
use convkit_geometry::sparse::{PoolGeometry, Scale, SparseSum};
use cubecl::prelude::*;

use super::lists::{self, ByRow, longest_row, map_allocation};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units, vector_width};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};

#[derive(Clone, Debug)]
pub(crate) struct SumPlan {
    geometry: PoolGeometry,
    scale: Scale,
    /// Channels in a vector.
    width: usize,
    levels: Levels,
}

impl SumPlan {
    /// The pairs by result, and by source too if their counts are needed.
    fn lists<R: Runtime>(&self, gpu: &Gpu<R>) -> (Arc<ByRow>, Option<Arc<ByRow>>) {
        let map = &self.geometry.map;
        let by_source = || lists::by_row(gpu, map.reversed().links());
        (lists::by_row(gpu, map.links()), (self.scale == Scale::BySource).then(by_source))
    }
}

impl Kernel for SumPlan {
    type Operator = SparseSum;

    fn plan(SparseSum { geometry, scale }: &SparseSum, _: &Context) -> Self {
        /// Rows of up to this many pairs all get one shader.
        const USUAL_PAIRS: usize = 1 << 13;
        let levels = Runs::LONG.levels(longest_row(geometry.map.links()).max(USUAL_PAIRS), 1);
        Self {
            geometry: geometry.clone(),
            scale: *scale,
            width: vector_width(geometry.channels),
            levels,
        }
    }

    fn name(&self) -> &'static str {
        "Gather"
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        vec![map_allocation(&self.geometry.map)]
    }

    fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
        self.lists(gpu);
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let channels = self.geometry.channels;
        let (pairs, by_source) = self.lists(gpu);
        sum::launch(
            &gpu.client,
            cubes_for(output.len() / self.width),
            units(),
            self.width,
            input.arg(),
            pairs.starts.arg(),
            pairs.sources.arg(),
            by_source.as_ref().unwrap_or(&pairs).starts.arg(),
            output.arg(),
            (channels / self.width) as u32,
            self.scale,
            self.levels,
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn sum<E: Float, A: Float, N: Size>(
    features: &Array<Vector<E, N>>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    source_starts: &Array<u32>,
    result: &mut Array<Vector<E, N>>,
    row_len: u32,
    #[comptime] scale: Scale,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let row = (unit_number() / row_len) as usize;
    let column = unit_number() % row_len;
    if row + 1 >= starts.len() {
        terminate!();
    }
    let first = starts[row];
    let end = starts[row + 1];
    let mut sum = Sums::<Vector<A, N>>::new(1usize, levels);
    for pair in first..end {
        let source = sources[pair as usize];
        let mut term = Vector::<A, N>::cast_from(features[(source * row_len + column) as usize]);
        if comptime![scale == Scale::BySource] {
            let results = source_starts[source as usize + 1] - source_starts[source as usize];
            term *= Vector::new(A::from_int(1) / A::cast_from(results));
        }
        sum.add_term(0usize, term);
        sum.end_step();
    }
    let mut total = sum.total(0usize);
    if comptime![scale == Scale::ByResult] {
        total /= Vector::new(A::cast_from((end - first).max(1)));
    }
    result[unit_number() as usize] = Vector::cast_from(total);
}
