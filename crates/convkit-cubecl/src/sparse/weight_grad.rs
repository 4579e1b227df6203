//! The gradient of a sparse convolution's weight: for each tap, a sum over its pairs.

use convkit_geometry::operator::{InputAndGrad, Output};
use convkit_geometry::sparse::{SparseGeometry, SparseWeightGrad};
use cubecl::prelude::*;

use super::lists::{self, longest_tap, map_allocation};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes, read_if, units};
use crate::kernel::Kernel;
use crate::levels::{Levels, Runs, Sums};
use crate::split_k::{Reduction, SplitK};

/// Channels along each side of a tile, and pairs in one of its steps. Each unit has four of its sums.
const TILE: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct WeightGradPlan {
    geometry: SparseGeometry,
    cubes: usize,
    split_k: SplitK,
}

impl Kernel for WeightGradPlan {
    type Operator = SparseWeightGrad;

    fn plan(operator: &SparseWeightGrad, context: &Context) -> Self {
        let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
        assert!(inputs > 0 && outputs > 0, "{operator} needs at least one channel on each side");
        let split_cubes = map.tap_count() * inputs.div_ceil(TILE) * outputs.div_ceil(TILE);
        let reduction = Reduction {
            terms: longest_tap(map.links()),
            step: TILE,
            units: 1,
            // Most taps have far fewer pairs than the longest, so their cubes hardly count.
            cubes: split_cubes.div_ceil(8),
            results: map.tap_count() * inputs * outputs,
        };
        let split_k = SplitK::new(reduction, &context.tuning);
        Self { geometry: operator.geometry.clone(), cubes: split_cubes * split_k.splits, split_k }
    }

    fn name(&self) -> &'static str {
        "GatherProduct"
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![map_allocation(&self.geometry.map), self.split_k.allocation(device)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        InputAndGrad { input, grad }: InputAndGrad<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let pairs = lists::by_tap(gpu, self.geometry.map.links());
        let partial_sums = self.split_k.begin(gpu, Destination::plain(&output));
        weight_grad::launch(
            &gpu.client,
            cubes(self.cubes),
            units(),
            input.arg(),
            grad.arg(),
            pairs.starts.arg(),
            pairs.sources.arg(),
            pairs.results.arg(),
            partial_sums.buffer().arg(),
            self.geometry.inputs as u32,
            self.geometry.outputs as u32,
            self.split_k.terms as u32,
            Runs::LONG.levels(self.split_k.terms / TILE, TILE),
            [gpu.element, gpu.accumulator, partial_sums.buffer().element()],
        );
        partial_sums.add_up(gpu);
    }
}

/// A cube sums one tile of one tap's matrix over one split of its pairs, through shared memory.
#[cube(launch)]
fn weight_grad<E: Float, A: Float, O: Float>(
    features: &Array<E>,
    grad: &Array<E>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    results: &Array<u32>,
    partial_sums: &mut Array<O>,
    inputs: u32,
    outputs: u32,
    split_pairs: u32,
    #[comptime] levels: Levels,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let tile = comptime![TILE as u32];
    let input_tiles = inputs.div_ceil(tile);
    let output_tiles = outputs.div_ceil(tile);
    let first_output = CUBE_POS as u32 % output_tiles * tile;
    let first_input = CUBE_POS as u32 / output_tiles % input_tiles * tile;
    // Counted through all the splits.
    let matrix = CUBE_POS as u32 / output_tiles / input_tiles;
    if (matrix * inputs * outputs) as usize >= partial_sums.len() {
        terminate!();
    }
    let tap_count = starts.len() as u32 - 1;
    let first = starts[(matrix % tap_count) as usize] + matrix / tap_count * split_pairs;
    let end = starts[(matrix % tap_count) as usize + 1].min(first + split_pairs);

    // A unit fetches four channels of one pair, and sums one input channel against four outputs.
    let fours = comptime![TILE / 4];
    let own = UNIT_POS as usize / fours;
    let four = UNIT_POS as usize % fours;
    let mut feature_rows = SharedMemory::<A>::new(comptime![TILE * TILE]);
    let mut grad_rows = SharedMemory::<Vector<A, Const<4>>>::new(comptime![TILE * fours]);
    let mut sum = Sums::<Vector<A, Const<4>>>::new(1usize, levels);
    for step in range_stepped(first, end, tile) {
        let pair = step as usize + own;
        let source = sources[pair];
        let result = results[pair];
        let mut grads = Vector::<A, Const<4>>::empty();
        #[unroll]
        for lane in 0..4usize {
            let channel = (4 * four + lane) as u32;
            let present = (pair as u32) < end;
            let input = first_input + channel;
            let output = first_output + channel;
            feature_rows[own * TILE + channel as usize] =
                read_if::<E, A>(features, source * inputs + input, present && input < inputs);
            grads[lane] =
                read_if::<E, A>(grad, result * outputs + output, present && output < outputs);
        }
        grad_rows[UNIT_POS as usize] = grads;
        sync_cube();
        #[unroll]
        for pair in 0..TILE {
            let feature = Vector::<A, Const<4>>::new(feature_rows[pair * TILE + own]);
            sum.add_product(0usize, feature, grad_rows[pair * fours + four]);
        }
        sum.end_step();
        sync_cube();
    }

    let total = sum.total(0usize);
    let input = first_input + own as u32;
    #[unroll]
    for lane in 0..4usize {
        let output = first_output + (4 * four + lane) as u32;
        if input < inputs && output < outputs {
            partial_sums[((matrix * inputs + input) * outputs + output) as usize] =
                O::cast_from(total[lane]);
        }
    }
}
