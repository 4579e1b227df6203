//! Sparse convolution, with the gather inside the product.

#![allow(unsafe_code)]

use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Links, Map};
use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes, cubes_for, read_if, unit_number, units, vector_width};
use crate::levels::{Levels, Runs, Sums};
use crate::shares::{Bias, Shares, Sum, bias_of};

/// Channels along each side of a weight-gradient tile, and pairs in one of its steps.
const TILE: usize = 32;
/// Vectors of a source row that make one term of a result's sum.
const RUN_VECTORS: usize = 16;

/// A map's pairs sorted by tap, on one device.
struct ByTap {
    starts: Buffer,
    sources: Buffer,
    results: Buffer,
    longest: usize,
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn sparse_conv(
        &self,
        map: &Map,
        channels: [usize; 2],
        pass: Pass,
        operands: &[Buffer],
        result: &Buffer,
    ) {
        let [inputs, outputs] = channels;
        let features = &operands[0];
        let other = &operands[1];
        let bias = operands.get(2);
        assert!(inputs > 0 && outputs > 0, "channels of {map:?}");
        log::trace!("{pass:?} of {map:?}: GatherProduct on CubeCL");
        match pass {
            _ if map.pair_count() == 0 => {
                self.fill(result, bias.map(|values| Bias { values, positions: 1 }))
            }
            Pass::Forward => self.convolve(map.links(), channels, [features, other], bias, result),
            Pass::InputGrad => {
                let weight = self.transposed(other, channels);
                self.convolve(
                    map.reversed().links(),
                    [outputs, inputs],
                    [features, &weight],
                    None,
                    result,
                );
            }
            Pass::WeightGrad => self.weight_grad(map.links(), channels, [features, other], result),
        }
    }

    fn convolve(
        &self,
        links: &Links,
        [inputs, outputs]: [usize; 2],
        [features, weight]: [&Buffer; 2],
        bias: Option<&Buffer>,
        result: &Buffer,
    ) {
        let lists = self.lists(links);
        let taps = self.taps(links);
        let read = vector_width(inputs);
        let written = vector_width(outputs);
        let terms = lists.longest.saturating_mul((inputs / read).div_ceil(RUN_VECTORS));
        // SAFETY: `Links` keeps every source below its source rows and every tap below its tap
        // count, and the caller checked the buffers against those.
        unsafe {
            convolve::launch_unchecked(
                &self.client,
                cubes_for(result.len() / written),
                units(),
                read,
                written,
                features.arg(),
                weight.arg(),
                bias.map(Buffer::arg).into(),
                lists.starts.arg(),
                lists.sources.arg(),
                taps.0.arg(),
                result.arg(),
                (inputs / read) as u32,
                (outputs / written) as u32,
                Runs::LONG.levels(terms, 1),
                [self.element, self.accumulator],
            );
        }
    }

    fn weight_grad(
        &self,
        links: &Links,
        [inputs, outputs]: [usize; 2],
        [features, grad]: [&Buffer; 2],
        result: &Buffer,
    ) {
        let lists = links.attachment(self.device, || {
            let lists = links.by_tap(0..links.rows());
            let longest =
                (0..links.tap_count()).map(|tap| lists.of(tap).0.len()).max().unwrap_or(0);
            let [starts, sources, results] =
                [lists.starts, lists.sources, lists.results].map(|list| self.upload(&list));
            ByTap { starts, sources, results, longest }
        });
        let share_cubes = links.tap_count() * inputs.div_ceil(TILE) * outputs.div_ceil(TILE);
        // Most taps have far fewer pairs than the longest list, so the others hardly count as cubes.
        let busy_cubes = share_cubes.div_ceil(8);
        let shares = Shares::of(Sum {
            terms: lists.longest,
            step: TILE,
            runs: 1,
            cubes: busy_cubes,
            results: result.len(),
        });
        self.in_shares(shares, result, None, |parts, _| {
            weight_grad::launch(
                &self.client,
                cubes(share_cubes * shares.count),
                units(),
                features.arg(),
                grad.arg(),
                lists.starts.arg(),
                lists.sources.arg(),
                lists.results.arg(),
                parts.arg(),
                inputs as u32,
                outputs as u32,
                shares.terms as u32,
                Runs::LONG.levels(shares.terms / TILE, TILE),
                [self.element, self.accumulator, parts.element()],
            );
        });
    }
}

/// A unit makes one vector of one row. The units of a row read the same sources, and together read
/// whole rows of the weight.
#[cube(launch_unchecked)]
fn convolve<E: Float, A: Float, I: Size, O: Size>(
    features: &Array<Vector<E, I>>,
    weight: &Array<Vector<E, O>>,
    bias: &ComptimeOption<Array<E>>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    taps: &Array<u32>,
    result: &mut Array<Vector<E, O>>,
    source_len: u32,
    result_len: u32,
    #[comptime] levels: Levels,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let row = (unit_number() / result_len) as usize;
    let column = unit_number() % result_len;
    if row + 1 >= starts.len() {
        terminate!();
    }
    let run_vectors = comptime![RUN_VECTORS as u32];
    let mut sum = Sums::<Vector<A, O>>::new(1usize, levels);
    for pair in starts[row]..starts[row + 1] {
        let source = sources[pair as usize] * source_len;
        let source_end = source + source_len;
        let mut at = taps[pair as usize] * source_len * I::value() as u32 * result_len + column;
        for first in range_stepped(source, source_end, run_vectors) {
            let mut run = Vector::<A, O>::new(A::from_int(0));
            for vector in first..source_end.min(first + run_vectors) {
                let values = Vector::<A, I>::cast_from(features[vector as usize]);
                #[unroll]
                for lane in 0..I::value() {
                    let weights = Vector::<A, O>::cast_from(weight[at as usize]);
                    run = fma(Vector::new(values[lane]), weights, run);
                    at += result_len;
                }
            }
            sum.add_term(0usize, run);
            sum.end_step();
        }
    }
    let mut total = sum.total(0usize);
    #[unroll]
    for lane in 0..O::value() {
        total[lane] += bias_of::<E, A>(bias, column * O::value() as u32 + lane as u32);
    }
    result[unit_number() as usize] = Vector::cast_from(total);
}

/// A cube sums one tile of one tap's matrix over a share of its pairs, through shared memory.
#[cube(launch)]
fn weight_grad<E: Float, A: Float, O: Float>(
    features: &Array<E>,
    grad: &Array<E>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    results: &Array<u32>,
    parts: &mut Array<O>,
    inputs: u32,
    outputs: u32,
    share_pairs: u32,
    #[comptime] levels: Levels,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let tile = comptime![TILE as u32];
    let input_tiles = inputs.div_ceil(tile);
    let output_tiles = outputs.div_ceil(tile);
    let first_output = CUBE_POS as u32 % output_tiles * tile;
    let first_input = CUBE_POS as u32 / output_tiles % input_tiles * tile;
    // Counted through all the shares.
    let matrix = CUBE_POS as u32 / output_tiles / input_tiles;
    if (matrix * inputs * outputs) as usize >= parts.len() {
        terminate!();
    }
    let tap_count = starts.len() as u32 - 1;
    let first = starts[(matrix % tap_count) as usize] + matrix / tap_count * share_pairs;
    let end = starts[(matrix % tap_count) as usize + 1].min(first + share_pairs);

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
            parts[((matrix * inputs + input) * outputs + output) as usize] =
                O::cast_from(total[lane]);
        }
    }
}
