//! The forward pass of `[time, channels]` with a short kernel: a step is a weighted sum of a few rows.
//!
//! Those rows are still in the cache from the steps before, so nothing is staged.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::operator::Output as Outputs;
use convkit_geometry::row::{Row, RowGeometry, RowInputs};

use crate::activation::activate;
use crate::context::Context;
use crate::finish::Activator;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, blocks, even_part};
use crate::pieces::{Piece, for_each_piece};
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(super) const NAME: &str = "FewTaps";
const MOST_TAPS: usize = 4;
/// The most channels of a task, so that their weights and their rows stay in L1.
const BAND: usize = 768;
/// Steps ahead that memory is fetched.
const AHEAD: usize = 2;

pub(super) fn fits(geometry: &RowGeometry) -> bool {
    !geometry.channels_first() && geometry.time().kernel <= MOST_TAPS
}

pub(super) fn plan<S: Simd>(
    simd: S,
    geometry: &RowGeometry,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let values = geometry.batch() * geometry.time().output * geometry.channels();
    let workers = Workers::for_moving(context, 2 * values)
        .with_scratch((MOST_TAPS + 3) * BAND * size_of::<S::Elem>());
    Plan { simd, context: *context, geometry: geometry.clone(), workers }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    geometry: RowGeometry,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Row;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn run(&self, inputs: RowInputs<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let channels = self.geometry.channels();
        let rows = self.geometry.batch() * self.geometry.time().output;
        let output = Output::new(&self.context, rows * channels);
        let band = even_part(channels, BAND).next_multiple_of(S::LANES);
        let band_tasks = self.workers.balanced_tasks().div_ceil(channels.div_ceil(band));
        self.workers.for_each_with(
            blocks([channels, rows], [band, rows.div_ceil(band_tasks)]),
            || Worker::new(self, inputs),
            |worker, [band, rows]| {
                // SAFETY: the tasks' blocks do not overlap.
                let region =
                    unsafe { output.region(Area::block(rows.clone(), band.clone(), channels)) };
                worker.convolve(band, rows, region);
            },
        );
        // SAFETY: the tasks cover the output, and each stores all its rows.
        Outputs { output: unsafe { output.finish() } }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: RowInputs<&'a [S::Elem]>,
    /// The channels that `parameters` are of.
    band: Range<usize>,
    /// For each vector of channels, the weight of each tap and then the bias.
    parameters: Scratch<[S::Vector; MOST_TAPS + 1]>,
    /// A row of padding.
    zeros: Vec<S::Elem>,
    /// A row's sums, for an activation that is no clamp.
    staged: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: RowInputs<&'a [S::Elem]>) -> Self {
        let vectors = BAND / S::LANES;
        Self {
            plan,
            inputs,
            band: 0..0,
            parameters: Scratch::new(vectors),
            zeros: vec![S::Elem::ZERO; BAND],
            staged: Scratch::new(vectors),
        }
    }

    /// `rows` count through the items.
    fn convolve(&mut self, band: Range<usize>, rows: Range<usize>, mut region: Region<S::Elem>) {
        if self.band != band {
            self.load_parameters(band);
        }
        match self.plan.geometry.time().kernel {
            1 => self.convolve_rows::<1>(rows, &mut region),
            2 => self.convolve_rows::<2>(rows, &mut region),
            3 => self.convolve_rows::<3>(rows, &mut region),
            _ => self.convolve_rows::<MOST_TAPS>(rows, &mut region),
        }
    }

    fn load_parameters(&mut self, band: Range<usize>) {
        let RowInputs { weight, bias, .. } = self.inputs;
        let taps = self.plan.geometry.time().kernel;
        let entries: &mut [S::Elem] = cast_slice_mut(&mut self.parameters);
        entries.fill(S::Elem::ZERO);
        for (column, channel) in band.clone().enumerate() {
            let own =
                &mut entries[column / S::LANES * (MOST_TAPS + 1) * S::LANES + column % S::LANES..];
            (0..taps).for_each(|tap| own[tap * S::LANES] = weight[channel * taps + tap]);
            own[MOST_TAPS * S::LANES] = bias.map_or(S::Elem::ZERO, |bias| bias[channel]);
        }
        self.band = band;
    }

    fn convolve_rows<const TAPS: usize>(
        &mut self,
        rows: Range<usize>,
        region: &mut Region<S::Elem>,
    ) {
        let Plan { simd, ref geometry, .. } = *self.plan;
        let time = geometry.time();
        let pitch = geometry.channels();
        let width = self.band.len();
        let activator = Activator::new(geometry.activation());
        let parameters = &self.parameters[..];
        for (index, row) in rows.enumerate() {
            let item = row / time.output;
            let step = row % time.output;
            let [input_len, output_len] = geometry.item_lens(item);
            if step >= output_len {
                region.fill(index, 0..width, S::Elem::ZERO);
                continue;
            }
            let sources: [_; TAPS] = std::array::from_fn(|tap| {
                match (step * time.stride)
                    .checked_add_signed(time.tap_offset(tap))
                    .filter(|&at| at < input_len)
                {
                    Some(at) => {
                        &self.inputs.input[(item * time.input + at) * pitch + self.band.start..]
                            [..width]
                    }
                    None => &self.zeros[..width],
                }
            });
            let window = Window { simd, sources, parameters, ahead: AHEAD * time.stride * pitch };
            window.store(&activator, &mut self.staged, region, index);
        }
    }
}

/// What one step reads.
struct Window<'a, S: Simd, const TAPS: usize> {
    simd: S,
    sources: [&'a [S::Elem]; TAPS],
    parameters: &'a [[S::Vector; MOST_TAPS + 1]],
    /// From the last tap's row to the one that is fetched.
    ahead: usize,
}

impl<S: Simd, const TAPS: usize> Window<'_, S, TAPS> {
    fn store(
        self,
        activator: &Activator<S::Elem>,
        staged: &mut [S::Vector],
        region: &mut Region<S::Elem>,
        row: usize,
    ) {
        let simd = self.simd;
        let width = region.area().len;
        let next_results = region.ahead(row + AHEAD);
        simd.vectorize(
            #[inline(always)]
            move || match activator.bounds(simd) {
                Some(bounds) => region.write_with(
                    simd,
                    row,
                    0,
                    width,
                    #[inline(always)]
                    |piece| simd.clamp(self.sum(piece, next_results), bounds),
                ),
                None => {
                    for_each_piece::<S>(
                        width,
                        #[inline(always)]
                        |piece| staged[piece.vector::<S>()] = self.sum(piece, next_results),
                    );
                    activate(simd, activator.activation, &mut cast_slice_mut(staged)[..width]);
                    region.write::<S>(row, 0, &cast_slice(staged)[..width]);
                }
            },
        );
    }

    #[inline(always)]
    fn sum(&self, piece: Piece, next_results: *const [S::Elem]) -> S::Vector {
        prefetch(self.sources[TAPS - 1], self.ahead + piece.at, 1);
        prefetch(next_results, piece.at, 1);
        let parameters = &self.parameters[piece.vector::<S>()];
        let mut sum = parameters[MOST_TAPS];
        for (source, &weight) in self.sources.iter().zip(parameters) {
            sum = self.simd.mul_add(piece.load(self.simd, source), weight, sum);
        }
        sum
    }
}
