//! The sums of a forward pass, or with mirrored taps those of an input gradient.
//!
//! They end in shared memory, so that neighbouring units can store neighbouring results.

use cubecl::prelude::*;

use super::UNITS;
use super::boxes::Boxes;
use super::layer::Layer;
use super::shape::{Direction, Shape, shared_vectors};
use super::staging::{Bounds, Corner, Entry, Place, Start, item_end, load, locate, slot_of, stage};
use super::stencil::{Stencil, Taps, VECTOR};
use crate::argument::kernel_argument;
use crate::context::Context;
use crate::divisor::{Divisor, divide};
use crate::gpu::Buffer;
use crate::grid::{cubes, known_small, read_if};
use crate::levels::{Levels, Runs, Sums};

/// What picks the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FilterVariant {
    stencil: Stencil,
    /// The shared memory of the sources and the weights.
    vectors: usize,
    /// That of the results, in entries.
    results: usize,
}

impl FilterVariant {
    /// Divides shared memory as a typical box does.
    fn new(stencil: Stencil, shared_vectors: usize) -> Self {
        let axes = stencil.axes().into_iter().filter(|taps| taps.spans());
        let side = [128, 128, 24, 10][axes.clone().count()];
        let results: usize = axes.clone().map(|_| side).product();
        let sources: usize = axes.map(|taps| taps.reach(side, taps.count)).product();
        let result_vectors = shared_vectors * results / (results + sources + stencil.taps());
        Self { stencil, vectors: shared_vectors - result_vectors, results: VECTOR * result_vectors }
    }

    /// The vectors of one row of taps.
    fn weight_row(self) -> usize {
        self.stencil.x.count.div_ceil(VECTOR)
    }

    /// Odd, so that neighbouring channels start in different banks.
    fn weight_pitch(self) -> usize {
        (self.stencil.tap_rows() * self.weight_row()) | 1
    }

    fn levels(self) -> Levels {
        let x = self.stencil.x;
        let chunks = self.stencil.tap_rows() * x.count.div_ceil(x.chunk());
        Runs::LONG.levels(chunks, x.count.min(x.chunk()))
    }
}

kernel_argument! {
    /// A filter's plan, and its kernels' argument.
    Work as WorkLaunch {
        boxes: Boxes,
        /// Of a box's results.
        rows: Divisor,
        strips: u32,
        /// 1 for an input gradient, and otherwise 0.
        transposed: u32,
    }
}

/// One cube for each box.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filter {
    pub work: Work,
    pub variant: FilterVariant,
    batch: usize,
}

impl Filter {
    /// Nothing if the layer does not suit, or its smallest box does not fit in shared memory.
    pub(crate) fn new(layer: &Layer, transposed: bool, context: &Context) -> Option<Self> {
        let vectors = shared_vectors(context);
        let pass = layer.pass(transposed).filter(|pass| pass.stencil.taps() < vectors * VECTOR)?;
        let variant = FilterVariant::new(pass.stencil, vectors);
        let shape = Shape::choose(&pass, &context.tuning, |shape| {
            let weights = shape.len(Direction::Channels) * variant.weight_pitch();
            shape.sources(&pass).slots().saturating_add(weights) <= variant.vectors
                && shape.results(&pass, 1).slots() <= variant.results
        })?;
        let rows = shape.results(&pass, 1).rows();
        let work = Work {
            boxes: Boxes::new(&pass, shape, 1)?,
            rows: Divisor::new(rows),
            strips: (rows * shape.len(Direction::Strips)) as u32,
            transposed: transposed.into(),
        };
        Some(Self { work, variant, batch: pass.batch })
    }

    pub(crate) fn cubes(&self) -> CubeCount {
        cubes(self.work.boxes.count())
    }

    pub(crate) fn units(&self) -> CubeDim {
        CubeDim::new_1d(UNITS as u32)
    }

    /// Panics unless the buffers have the lengths that the kernel relies on.
    pub(crate) fn check<'a>(
        &self,
        [source, weight]: [&Buffer; 2],
        bias: Option<&Buffer>,
        like_results: impl IntoIterator<Item = &'a Buffer>,
    ) {
        let boxes = &self.work.boxes;
        let channels = boxes.channels as usize;
        assert_eq!(source.len(), boxes.source.len(self.batch));
        assert_eq!(weight.len(), channels * self.variant.stencil.taps());
        assert!(bias.is_none_or(|bias| bias.len() == channels));
        assert!(
            like_results.into_iter().all(|buffer| buffer.len() == boxes.result.len(self.batch))
        );
    }
}

/// The sums of one box.
#[derive(CubeType)]
pub(crate) struct BoxSums<A: Float> {
    values: SharedMemory<A>,
    start: Start,
    pub item: u32,
}

#[cube]
impl<A: Float> BoxSums<A> {
    /// Sum `number`, in the order of the result's memory, and where it belongs.
    pub(crate) fn sum(
        &self,
        boxes: &Boxes,
        number: u32,
        #[comptime] variant: FilterVariant,
    ) -> (A, Entry) {
        let stencil = comptime![variant.stencil];
        let place = Place::in_memory_order(boxes, boxes.result, number, stencil);
        let entry = locate(boxes, boxes.result, self.start, place, boxes.phases, 1usize, stencil);
        (self.values[slot_of(boxes.result, place) as usize], entry)
    }
}

/// Computes this cube's box. A cube that has none ends here.
#[cube]
pub(crate) fn filter_box<S: Float, E: Float, A: Float>(
    source: &Array<S>,
    weight: &Array<E>,
    lengths: &ComptimeOption<Array<u32>>,
    work: &Work,
    #[comptime] variant: FilterVariant,
) -> BoxSums<A> {
    let stencil = comptime![variant.stencil];
    let boxes = &work.boxes;
    let number = CUBE_POS as u32 / boxes.channel_blocks;
    if number >= boxes.per_block {
        terminate!();
    }
    let corner = Corner::new(boxes, CUBE_POS as u32 - number * boxes.channel_blocks, number);
    let end = item_end(lengths, corner.item, work.transposed, boxes.source.x.end);
    let bounds = Bounds { end, phases: boxes.phases };

    let mut shared = SharedMemory::<Vector<A, Const<VECTOR>>>::new(comptime![variant.vectors]);
    let mut values = SharedMemory::<A>::new(comptime![variant.results]);
    stage_weights::<E, A>(weight, &mut shared, work, corner.channel, variant);
    stage::<S, A>(source, &mut shared, 0u32, boxes, boxes.source, corner, bounds, stencil);
    sync_cube();

    let strip_len = comptime![stencil.x.strip()];
    for number in range_stepped(UNIT_POS, work.strips, comptime![UNITS as u32]) {
        let (strip, row) = divide(number, work.rows);
        let sums =
            sum_strip::<A>(&shared, boxes, Place::of_row(boxes, row, stencil), strip, variant);
        let first =
            known_small(row * boxes.result.shared_row_pitch + strip * comptime![strip_len as u32])
                as usize;
        #[unroll]
        for result in 0..strip_len {
            values[first + result] = sums.total(result);
        }
    }
    sync_cube();
    BoxSums::<A> { values, start: Start::new(boxes.result, corner), item: corner.item }
}

/// Copies the kernels of a box's channels to shared memory, after the sources.
#[cube]
fn stage_weights<E: Float, A: Float>(
    weight: &Array<E>,
    shared: &mut SharedMemory<Vector<A, Const<VECTOR>>>,
    work: &Work,
    first_channel: u32,
    #[comptime] variant: FilterVariant,
) {
    let boxes = &work.boxes;
    let taps = comptime![variant.stencil.taps() as u32];
    let row_taps = comptime![variant.stencil.x.count as u32];
    let row_vectors = comptime![variant.weight_row() as u32];
    let pitch = comptime![variant.weight_pitch() as u32];
    for slot in range_stepped(UNIT_POS, boxes.box_channels.value * pitch, comptime![UNITS as u32]) {
        let channel = first_channel + slot / pitch;
        let kernel = channel * taps;
        let vector = slot % pitch;
        let first =
            vector / row_vectors * row_taps + vector % row_vectors * comptime![VECTOR as u32];
        let mut values = Vector::<A, Const<VECTOR>>::empty();
        #[unroll]
        for lane in 0..VECTOR {
            let tap = first + lane as u32;
            let at = select(work.transposed == 1, kernel + taps - 1 - tap, kernel + tap);
            values[lane] = read_if::<E, A>(weight, at, channel < boxes.channels && tap < taps);
        }
        shared[(boxes.source_len + slot) as usize] = values;
    }
}

/// The results of one `strip` of a `row`.
#[cube]
fn sum_strip<A: Float>(
    shared: &SharedMemory<Vector<A, Const<VECTOR>>>,
    boxes: &Boxes,
    row: Place,
    strip: u32,
    #[comptime] variant: FilterVariant,
) -> Sums<A> {
    let stencil = comptime![variant.stencil];
    let x = comptime![stencil.x];
    let mut sums = Sums::<A>::new(comptime![x.strip()], comptime![variant.levels()]);
    let along_z = Meeting::of(row.z, comptime![stencil.z]);
    let along_y = Meeting::of(row.y, comptime![stencil.y]);
    let first = Place {
        channel: row.channel,
        z: along_z.source,
        y: along_y.source,
        phase: row.phase,
        x: strip * comptime![(x.advance(x.strip()) / VECTOR) as u32],
    };
    let window = slot_of(boxes.source, first);
    let kernel = boxes.source_len + row.channel * comptime![variant.weight_pitch() as u32];
    for z in 0..along_z.count {
        for y in 0..along_y.count {
            let tap_z = along_z.tap + z * comptime![stencil.z.up as u32];
            let tap_y = along_y.tap + y * comptime![stencil.y.up as u32];
            let tap_row = tap_z * comptime![stencil.y.count as u32] + tap_y;
            add_tap_row::<A>(
                &mut sums,
                shared,
                window + z * boxes.source.z.shared_pitch + y * boxes.source.y.shared_pitch,
                kernel + tap_row * comptime![variant.weight_row() as u32],
                x,
            );
        }
    }
    sums
}

/// The taps along z or y that meet a source: every `up`th, each one source further.
#[derive(CubeType, Clone, Copy)]
struct Meeting {
    count: u32,
    /// The first.
    tap: u32,
    source: u32,
}

#[cube]
impl Meeting {
    fn of(result: u32, #[comptime] taps: Taps) -> Meeting {
        let count = comptime![taps.count as u32];
        let up = comptime![taps.up as u32];
        if comptime![up == 1] {
            Meeting { count, tap: 0u32, source: result * comptime![taps.down as u32] }
        } else {
            let tap = (comptime![taps.first() as u32 + up] - result % up) % up;
            Meeting {
                count: (comptime![count + up - 1] - tap) / up,
                tap,
                source: (result + tap) / up,
            }
        }
    }
}

/// Slides a row of taps along a window. Both are slots of shared memory.
#[cube]
fn add_tap_row<A: Float>(
    sums: &mut Sums<A>,
    shared: &SharedMemory<Vector<A, Const<VECTOR>>>,
    window: u32,
    weights: u32,
    #[comptime] taps: Taps,
) {
    let len = comptime![taps.chunk()];
    let chunks = comptime![(taps.count / len) as u32];
    let weight_step = comptime![(len / VECTOR) as u32];
    let window_step = comptime![(len / taps.up / VECTOR) as u32];
    if comptime![chunks > 0] {
        for chunk in 0..chunks {
            let window = window + chunk * window_step;
            add_chunk::<A>(sums, shared, window, weights + chunk * weight_step, taps, len);
        }
    }
    if comptime![!taps.count.is_multiple_of(len)] {
        let window = window + comptime![chunks * window_step];
        let weights = weights + comptime![chunks * weight_step];
        add_chunk::<A>(sums, shared, window, weights, taps, comptime![taps.count % len]);
    }
}

#[cube]
fn add_chunk<A: Float>(
    sums: &mut Sums<A>,
    shared: &SharedMemory<Vector<A, Const<VECTOR>>>,
    window: u32,
    weights: u32,
    #[comptime] taps: Taps,
    #[comptime] len: usize,
) {
    let window = load::<A>(shared, window, comptime![taps.reach(taps.strip(), len)]);
    let weights = load::<A>(shared, weights, len);
    #[unroll]
    for tap in 0..len {
        #[unroll]
        for result in 0..comptime![taps.strip()] {
            if comptime![taps.source(result, tap).is_some()] {
                let source = comptime![taps.source(result, tap).unwrap_or(0)];
                sums.add_product(result, weights[tap], window[source]);
            }
        }
    }
    sums.end_step();
}
