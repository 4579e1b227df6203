//! The largest entry of each window, with neighbouring windows in the lanes.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::operator::Input;
use convkit_geometry::pool::{MaxPool, NO_TAP, Pooled};
use convkit_geometry::{Axis, SlidingWindows};

use super::taps::write_taps;
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::Area;
use crate::permutes::{Lines, Step, Steps, Terms, pair_at};
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(super) const NAME: &str = "PositionLanes";
/// With a larger one, few lanes share a permute.
const LARGEST_STRIDE: usize = 4;
/// Along any axis.
const MOST_TAPS: usize = 16;

/// How the pool is cut into lines, if this kernel can do it.
pub(super) fn lines(geometry: &SlidingWindows) -> Option<Lines> {
    let axes = geometry.axes();
    let sizes = [axes.map(|axis| axis.input), axes.map(|axis| axis.output)];
    let taps = axes.map(|axis| (axis.stride <= LARGEST_STRIDE).then_some(axis.kernel));
    Lines::new(geometry.planes(), sizes, taps)
        .filter(|_| axes.iter().all(|axis| axis.kernel <= MOST_TAPS))
}

pub(super) fn plan<S: Simd>(
    simd: S,
    &MaxPool { geometry, keeps_indices }: &MaxPool,
    lines: Lines,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let steps_bytes = Steps::<S>::most_bytes(lines.block_steps(MOST_TAPS));
    let bytes = steps_bytes + 3 * lines.block() * size_of::<S::Elem>();
    let moved = geometry.planes() * (geometry.volume() + geometry.positions());
    let workers = Workers::for_moving(context, moved).with_scratch(bytes);
    let windows = Windows(geometry.axes());
    Plan { simd, context: *context, windows, keeps_indices, lines, workers }.erased()
}

/// The tags are the taps' numbers within their window.
struct Windows([Axis; 3]);

impl<T: Float> Terms<T> for Windows {
    const NO_TAG: T = T::ZERO;

    #[inline(always)]
    fn join(outer: T, inner: T) -> T {
        outer + inner
    }

    #[inline(always)]
    fn for_each(&self, axis: usize, window: usize, mut visit: impl FnMut(usize, T)) {
        let Axis { input, kernel, stride, dilation, pad_before, .. } = self.0[axis];
        let pitch: usize = self.0[axis + 1..].iter().map(|later| later.kernel).product();
        for tap in 0..kernel {
            // A tap in the padding before the axis wraps to beyond its end.
            let entry = (window * stride + tap * dilation).wrapping_sub(pad_before);
            if entry < input {
                visit(entry, T::from_f64(f64::from((tap * pitch) as u32)));
            }
        }
    }
}

struct Plan<S> {
    simd: S,
    context: Context,
    windows: Windows,
    keeps_indices: bool,
    lines: Lines,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = MaxPool;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn run(
        &self,
        Input { input }: Input<&[S::Elem]>,
        _: &[S::Elem],
    ) -> Pooled<Vec<S::Elem>, Vec<i32>> {
        let len = self.lines.count() * self.lines.len();
        let output = Output::new(&self.context, len);
        let indices = self.keeps_indices.then(|| Output::new(&self.context, len));
        let pool = |worker: &mut Worker<S>, [columns, lines]: [Range<usize>; 2]| {
            let area = Area::block(lines.clone(), columns.clone(), self.lines.len());
            worker.prepare(columns);
            // SAFETY: the tasks' blocks do not overlap.
            let largest = unsafe { output.region(area) };
            // SAFETY: as above.
            match indices.as_ref().map(|indices| unsafe { indices.region(area) }) {
                None => worker.search::<false>(input, lines, largest, None),
                winners => worker.search::<true>(input, lines, largest, winners),
            }
        };
        self.workers.for_each_with(self.lines.tasks(self.workers), || Worker::new(self), pool);
        // SAFETY: the tasks cover the windows, and each writes all its lines.
        unsafe { Pooled { output: output.finish(), indices: indices.map(|all| all.finish()) } }
    }
}

struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    steps: Steps<S>,
    /// Within a line, each window's first tap that reads an entry, or [`NO_TAP`].
    first_taps: Scratch<S::Vector>,
    /// The start and the tag of each line of the input that one line of windows reads.
    sources: Vec<(usize, S::Elem)>,
    /// For one line, the largest entries and their taps.
    largest: Scratch<S::Vector>,
    winners: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>) -> Self {
        let vectors = plan.lines.block().div_ceil(S::LANES);
        let [first_taps, largest, winners] = [(); 3].map(|()| Scratch::new(vectors));
        Self { plan, steps: Steps::new(), first_taps, sources: Vec::new(), largest, winners }
    }

    fn prepare(&mut self, columns: Range<usize>) {
        self.steps.prepare(&self.plan.lines, &self.plan.windows, columns);
        if !self.plan.keeps_indices {
            return;
        }
        let all_taps = cast_slice_mut::<_, S::Elem>(&mut self.first_taps).chunks_mut(S::LANES);
        for (steps, taps) in self.steps.by_vector().zip(all_taps) {
            taps.fill(Float::from_f64(NO_TAP.into()));
            for Step { indices, tags, .. } in steps.iter().rev() {
                let indices: &[i32] = cast_slice(std::slice::from_ref(indices));
                let tags: &[S::Elem] = cast_slice(std::slice::from_ref(tags));
                for lane in (0..S::LANES).filter(|&lane| indices[lane] >= 0) {
                    taps[lane] = tags[lane];
                }
            }
        }
    }

    fn search<const INDICES: bool>(
        &mut self,
        input: &[S::Elem],
        lines: Range<usize>,
        mut output: Region<S::Elem>,
        mut indices: Option<Region<i32>>,
    ) {
        let plan = self.plan;
        let simd = plan.simd;
        let len = output.area().len;
        simd.vectorize(
            #[inline(always)]
            || {
                for (row, place) in (0..lines.len()).zip(plan.lines.places_from(lines.start)) {
                    self.sources.clear();
                    plan.lines.for_each_source(&plan.windows, place, |start, tag| {
                        self.sources.push((start, tag))
                    });
                    self.search_line::<INDICES>(input);
                    output.prefetch(row, LOOKAHEAD, len);
                    output.write::<S>(row, 0, &cast_slice(&self.largest)[..len]);
                    if let Some(indices) = &mut indices {
                        indices.prefetch(row, LOOKAHEAD, len);
                        write_taps::<S::Elem>(indices, row, &cast_slice(&self.winners)[..len]);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn search_line<const INDICES: bool>(&mut self, input: &[S::Elem]) {
        let simd = self.plan.simd;
        let lowest = simd.splat(Float::from_f64(f64::NEG_INFINITY));
        let sources = &self.sources[..];
        let results = self.largest.iter_mut().zip(self.winners.iter_mut());
        for ((steps, &first_taps), (largest, winners)) in
            self.steps.by_vector().zip(self.first_taps.iter()).zip(results)
        {
            // The first entry leads, even if it is negative infinity.
            let mut leader = [lowest, first_tap(simd, first_taps, sources)];
            for &(start, tag) in sources {
                for step in steps {
                    let at = start + step.offset;
                    prefetch(input, at + LOOKAHEAD, 2 * S::LANES);
                    let rival = simd.permute(pair_at(simd, input, at), step.indices, lowest);
                    leader = simd.beats([rival, simd.add(step.tags, simd.splat(tag))], leader);
                }
            }
            *largest = leader[0];
            if INDICES {
                *winners = leader[1];
            }
        }
    }
}

/// The number of each window's first tap that reads an entry, given that `within` a line.
#[inline(always)]
fn first_tap<S: Simd>(simd: S, within: S::Vector, sources: &[(usize, S::Elem)]) -> S::Vector {
    let none = simd.splat(Float::from_f64(NO_TAP.into()));
    let Some(&(_, outer)) = sources.first() else { return none };
    let [_, tap] = simd.beats([within, simd.add(within, simd.splat(outer))], [none, none]);
    tap
}
