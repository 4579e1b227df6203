//! The largest entry of each window, with one plane in each lane.

#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Input;
use convkit_geometry::pool::{MaxPool, NO_TAP, Pooled};

use super::pieces::{Piece, Steps, Taps, pieces};
use super::taps::write_taps;
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::Area;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};
use crate::windows::{Block, Blocks};

pub(super) fn plan<S: Simd>(
    simd: S,
    &MaxPool { geometry, keeps_indices }: &MaxPool,
    context: &Context,
) -> AnyKernel<S::Elem> {
    // A block and a piece are measured in vectors.
    let tuning = context.tuning.windows;
    let block_windows = (tuning.window_block / 8).clamp(1, geometry.positions());
    let piece_entries = (tuning.image_block / 16).clamp(1, geometry.volume());
    let bytes = (3 * block_windows + piece_entries) * size_of::<S::Vector>();
    let moved = geometry.planes() * (geometry.volume() + geometry.positions());
    let workers = Workers::for_moving(context, moved).with_scratch(bytes);
    let lens = geometry.axes().map(|axis| axis.output);
    let vectors = geometry.planes().div_ceil(S::LANES);
    let blocks = Blocks::new(context, workers, vectors, lens, block_windows);
    Plan { simd, context: *context, geometry, keeps_indices, blocks, block_windows, piece_entries }
        .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    geometry: SlidingWindows,
    keeps_indices: bool,
    /// Each of their planes stands for a vector of the image's planes.
    blocks: Blocks,
    block_windows: usize,
    piece_entries: usize,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = MaxPool;

    fn name(&self) -> &'static str {
        "ChannelLanes"
    }

    fn scratch_bytes(&self) -> usize {
        self.blocks.workers.scratch_bytes()
    }

    fn run(
        &self,
        Input { input }: Input<&[S::Elem]>,
        _: &[S::Elem],
    ) -> Pooled<Vec<S::Elem>, Vec<i32>> {
        let len = self.geometry.planes() * self.geometry.positions();
        let output = Output::new(&self.context, len);
        let indices = self.keeps_indices.then(|| Output::new(&self.context, len));
        let pool = |worker: &mut Worker<S>, block: Block| {
            for vector in block.planes.clone() {
                let area = self.area(&block, vector);
                worker.search(input, &block, vector);
                // SAFETY: no two blocks share a window of a vector of planes.
                worker.write_largest(unsafe { output.region(area) });
                if let Some(indices) = &indices {
                    // SAFETY: as above.
                    worker.write_indices(unsafe { indices.region(area) });
                }
            }
        };
        self.blocks.workers.for_each_with(self.blocks.tasks(), || Worker::new(self), pool);
        // SAFETY: the blocks cover the windows of every plane, and each region is written whole.
        unsafe { Pooled { output: output.finish(), indices: indices.map(|all| all.finish()) } }
    }
}

impl<S: Simd> Plan<S> {
    /// The results of a block, with a row for each lane of one `vector` of planes.
    fn area(&self, block: &Block, vector: usize) -> Area {
        let pitch = self.geometry.positions();
        Area {
            start: vector * S::LANES * pitch + block.entries.start,
            rows: Lanes::of_vector::<S>(vector, self.geometry.planes(), pitch).count,
            pitch,
            len: block.entries.len(),
        }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    /// A piece of the input.
    staged: Scratch<S::Vector>,
    /// For each window of a block, the largest entry so far.
    largest: Scratch<S::Vector>,
    /// The tap that read it. A float holds the number of any tap exactly.
    winners: Scratch<S::Vector>,
    /// The winners with a row for each plane.
    winner_rows: Scratch<S::Elem>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>) -> Self {
        Self {
            plan,
            staged: Scratch::new(plan.piece_entries),
            largest: Scratch::new(plan.block_windows),
            winners: Scratch::new(plan.block_windows),
            winner_rows: Scratch::new(plan.block_windows * S::LANES),
        }
    }

    fn search(&mut self, input: &[S::Elem], block: &Block, vector: usize) {
        let Plan { simd, geometry, keeps_indices, piece_entries, .. } = *self.plan;
        let windows = block.entries.len();
        self.largest[..windows].fill(simd.splat(Float::from_f64(f64::NEG_INFINITY)));
        if keeps_indices {
            self.winners[..windows].fill(simd.splat(Float::from_f64(NO_TAP.into())));
        }
        let lanes = Lanes::of_vector::<S>(vector, geometry.planes(), geometry.volume());
        let planes = &input[vector * S::LANES * geometry.volume()..];
        for piece in pieces(geometry.axes(), &block.ranges, piece_entries) {
            self.stage(&planes[piece.entries.start..], lanes, piece.entries.len());
            if keeps_indices {
                self.search_piece::<true>(&piece);
            } else {
                self.search_piece::<false>(&piece);
            }
        }
    }

    fn stage(&mut self, rows: &[S::Elem], lanes: Lanes, len: usize) {
        let simd = self.plan.simd;
        let staged = &mut self.staged[..len];
        simd.vectorize(
            #[inline(always)]
            move || {
                load_transposed(
                    simd,
                    rows,
                    lanes,
                    len,
                    #[inline(always)]
                    |entry, column| staged[entry] = column,
                )
            },
        );
    }

    fn search_piece<const INDICES: bool>(&mut self, piece: &Piece) {
        let simd = self.plan.simd;
        let search =
            Search { simd, staged: &self.staged, steps: Steps::of(self.plan.geometry.axes()) };
        let mut leaders = self.largest.iter_mut().zip(self.winners.iter_mut());
        let [along_z, along_y, along_x] = &piece.taps;
        simd.vectorize(
            #[inline(always)]
            move || {
                for &z in along_z {
                    for &y in along_y {
                        for (&x, (largest, winner)) in along_x.iter().zip(&mut leaders) {
                            search.window::<INDICES>([z, y, x], largest, winner);
                        }
                    }
                }
            },
        );
    }

    fn write_largest(&self, mut region: Region<S::Elem>) {
        let simd = self.plan.simd;
        let Area { rows, len, .. } = region.area();
        let largest = &self.largest[..len];
        simd.vectorize(
            #[inline(always)]
            move || {
                region.write_transposed(
                    simd,
                    0..rows,
                    0..len,
                    #[inline(always)]
                    |window| largest[window],
                )
            },
        );
    }

    fn write_indices(&mut self, mut region: Region<i32>) {
        let simd = self.plan.simd;
        let Area { rows, len, .. } = region.area();
        let winners = &self.winners[..len];
        let winner_rows = &mut *self.winner_rows;
        simd.vectorize(
            #[inline(always)]
            move || {
                write_transposed(
                    simd,
                    winner_rows,
                    Lanes { count: S::LANES, pitch: len },
                    len,
                    #[inline(always)]
                    |window| winners[window],
                );
                for (row, taps) in winner_rows.chunks_exact(len).take(rows).enumerate() {
                    write_taps(&mut region, row, taps);
                }
            },
        );
    }
}

/// Looks through one staged piece.
struct Search<'a, S: Simd> {
    simd: S,
    staged: &'a [S::Vector],
    steps: Steps,
}

impl<S: Simd> Search<'_, S> {
    /// Lets each tap of a window challenge its `largest` entry so far, in row-major order.
    #[inline(always)]
    fn window<const INDICES: bool>(
        &self,
        [z, y, x]: [Taps; 3],
        largest: &mut S::Vector,
        winner: &mut S::Vector,
    ) {
        let Self { simd, staged, steps } = *self;
        let mut leader = Leader::<S> { value: *largest, tap: *winner };
        for layer in 0..z.count {
            for row in 0..y.count {
                let number = z.number + layer * steps.number[0] + y.number + row * steps.number[1];
                let place = z.place + layer * steps.place[0] + y.place + row * steps.place[1];
                let mut tap = simd.splat(Float::from_f64(f64::from((number + x.number) as u32)));
                for column in 0..x.count {
                    leader.meet::<INDICES>(staged[place + x.place + column * steps.place[2]], tap);
                    tap = simd.add(tap, simd.splat(Float::ONE));
                }
            }
        }
        *largest = leader.value;
        if INDICES {
            *winner = leader.tap;
        }
    }
}

/// In each lane, the largest entry of a window so far.
struct Leader<S: Simd> {
    value: S::Vector,
    tap: S::Vector,
}

impl<S: Simd> Leader<S> {
    #[inline(always)]
    fn meet<const INDICES: bool>(&mut self, rival: S::Vector, rival_tap: S::Vector) {
        let rivals: &[S::Elem] = cast_slice(std::slice::from_ref(&rival));
        let rival_taps: &[S::Elem] = cast_slice(std::slice::from_ref(&rival_tap));
        let values: &mut [S::Elem] = cast_slice_mut(std::slice::from_mut(&mut self.value));
        let taps: &mut [S::Elem] = cast_slice_mut(std::slice::from_mut(&mut self.tap));
        for lane in 0..S::LANES {
            // The first entry takes the lead even if it is negative infinity.
            let is_first = INDICES & (taps[lane] < Float::ZERO);
            let wins = (rivals[lane] > values[lane]) | rivals[lane].is_nan() | is_first;
            values[lane] = if wins { rivals[lane] } else { values[lane] };
            taps[lane] = if wins { rival_taps[lane] } else { taps[lane] };
        }
    }
}
