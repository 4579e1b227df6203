//! The forward pass and the input gradient as one gather.
//!
//! Along each axis, result position `cell * phases + phase` sums source positions
//! `cell * step + offset` over the taps of its phase. Forward there is one phase. The input
//! gradient of a strided convolution has one phase for each remainder by the stride, each with only
//! the taps that reach it, so nothing is scattered and no inserted zero is multiplied.

use std::array::from_fn;
use std::ops::{Range, RangeInclusive};

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::context::Context;
use crate::parallel::{MEMORY, Workers};
use crate::parts::{Area, unravel};

/// A value for each of batch, depth, height and width.
pub(super) type Dims = [usize; 4];

#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// Position in the kernel.
    pub index: usize,
    pub offset: isize,
}

pub(super) struct Line {
    pub source_len: usize,
    pub result_len: usize,
    pub kernel: usize,
    pub step: usize,
    pub phases: Vec<Vec<Tap>>,
}

impl Line {
    fn forward(axis: Axis) -> Self {
        let taps = (0..axis.kernel).map(|index| Tap { index, offset: axis.tap_offset(index) });
        Self {
            source_len: axis.input,
            result_len: axis.output,
            kernel: axis.kernel,
            step: axis.stride,
            phases: vec![taps.collect()],
        }
    }

    fn adjoint(axis: Axis) -> Self {
        let mut phases = vec![Vec::new(); axis.stride.min(axis.input)];
        for index in 0..axis.kernel {
            let reach = axis.tap_offset(index);
            let stride = axis.stride as isize;
            if let Some(taps) = phases.get_mut(reach.rem_euclid(stride) as usize) {
                taps.push(Tap { index, offset: -reach.div_euclid(stride) });
            }
        }
        Self {
            source_len: axis.output,
            result_len: axis.input,
            kernel: axis.kernel,
            step: 1,
            phases,
        }
    }

    /// From the least offset of any tap to the greatest.
    pub(super) fn reach(&self) -> RangeInclusive<isize> {
        let offsets = || self.phases.iter().flatten().map(|tap| tap.offset);
        offsets().min().unwrap_or(0)..=offsets().max().unwrap_or(0)
    }

    /// From the first source position that some `cells` read to the last.
    pub(super) fn reads(&self, cells: Range<usize>) -> Range<usize> {
        let reach = self.reach();
        let inside = |cell: usize, offset: isize| {
            (cell * self.step).saturating_add_signed(offset).min(self.source_len)
        };
        inside(cells.start, *reach.start())..inside(cells.end - 1, reach.end() + 1)
    }
}

/// The same windows with the longest rows: neighbouring axes that the kernel leaves alone are joined,
/// and such an axis of length 1 moves to the front.
fn with_long_rows(axes: [Axis; 3]) -> [Axis; 3] {
    let mut kept = [Axis::identity(1); 3];
    for axis in axes.into_iter().filter(|&axis| axis != Axis::identity(1)) {
        let [_, height, width] = kept;
        kept = match axis.is_identity() && width.is_identity() {
            true => [kept[0], height, Axis::identity(width.input * axis.input)],
            false => [height, width, axis],
        };
    }
    kept
}

/// Neighbouring cells of one row.
#[derive(Clone, Copy)]
pub(super) struct CellRun {
    pub first: Dims,
    pub len: usize,
    /// The cells before it in its block.
    pub column: usize,
}

pub(super) struct Correlation {
    pub lines: [Line; 4],
    pub groups: usize,
    /// Channels that one group sums over.
    pub source_channels: usize,
    /// Channels that one group produces.
    pub result_channels: usize,
    pub taps: usize,
    /// Weights from one source channel to the next.
    pub source_weight_pitch: usize,
    /// Weights from one result channel to the next.
    pub result_weight_pitch: usize,
    pub multiply_adds: f64,
}

impl Correlation {
    /// The weight gradient walks the same windows as the forward pass.
    pub(super) fn new(geometry: &ConvGeometry, pass: Pass) -> Self {
        let [depth, height, width] = with_long_rows(geometry.axes());
        let axes = [Axis::identity(geometry.batch()), depth, height, width];
        let taps = geometry.taps();
        let inputs = (geometry.group_inputs(), taps);
        let outputs = (geometry.group_outputs(), geometry.group_inputs() * taps);
        let (lines, source, result) = match pass {
            Pass::InputGrad => (axes.map(Line::adjoint), outputs, inputs),
            Pass::Forward | Pass::WeightGrad => (axes.map(Line::forward), inputs, outputs),
        };
        Self {
            lines,
            groups: geometry.groups(),
            source_channels: source.0,
            result_channels: result.0,
            taps,
            source_weight_pitch: source.1,
            result_weight_pitch: result.1,
            multiply_adds: geometry.multiply_adds(),
        }
    }

    pub(super) fn dims(&self, of: impl Fn(&Line) -> usize) -> Dims {
        self.lines.each_ref().map(of)
    }

    pub(super) fn cells(&self) -> Dims {
        self.dims(|line| line.result_len.div_ceil(line.phases.len()))
    }

    /// The taps of the phase at `place`: the position of each in the kernel, and its offsets.
    pub(super) fn taps_of(&self, place: Dims) -> impl Iterator<Item = (usize, [isize; 4])> {
        let kernel_pitches = dense_pitches(self.dims(|line| line.kernel));
        let lists: [_; 4] = from_fn(|axis| &self.lines[axis].phases[place[axis]]);
        points(lists.map(Vec::len)).map(move |choice| {
            let taps: [Tap; 4] = from_fn(|axis| lists[axis][choice[axis]]);
            (dot(taps.map(|tap| tap.index), kernel_pitches), taps.map(|tap| tap.offset))
        })
    }

    /// The rows that some `cells` of the whole batch lie in.
    pub(super) fn cell_runs(&self, cells: Range<usize>) -> impl Iterator<Item = CellRun> + use<> {
        let all = self.cells();
        let count = cells.len();
        let run = move |first: Dims, column: usize| {
            (column < count).then(|| CellRun {
                first,
                len: (all[3] - first[3]).min(count - column),
                column,
            })
        };
        std::iter::successors(run(unravel(cells.start, all), 0), move |last| {
            let [item, z, y, _] = last.first;
            run(next_point([item, z, y, all[3] - 1], all), last.column + last.len)
        })
    }

    /// About how many taps of one phase read each source position.
    pub(super) fn overlap(&self) -> usize {
        let cell = self
            .lines
            .iter()
            .fold(1, |cell: usize, line| cell.saturating_mul(line.step * line.phases.len()));
        self.taps.div_ceil(cell)
    }

    /// As many threads as it keeps busy.
    pub(super) fn workers(&self, context: &Context) -> Workers {
        Workers::for_work(context, self.work())
    }

    /// Its arithmetic and its trips through memory, in multiply-adds.
    pub(super) fn work(&self) -> f64 {
        let sources = volume(self.source().lens) * self.source_channels;
        let results = volume(self.result().lens) * self.result_channels;
        let values = self.groups
            * (sources + results + self.source_channels * self.result_channels * self.taps);
        self.multiply_adds + MEMORY * values as f64
    }

    pub(super) fn phases(&self) -> Dims {
        self.dims(|line| line.phases.len())
    }

    pub(super) fn source(&self) -> Layout {
        Layout::new(self.dims(|line| line.source_len), self.groups * self.source_channels)
    }

    pub(super) fn result(&self) -> Layout {
        Layout::new(self.dims(|line| line.result_len), self.groups * self.result_channels)
    }

    /// The kernels of a weight gradient that join `sources` to `results`, with a row for each result.
    pub(super) fn kernels_area(
        &self,
        group: usize,
        sources: Range<usize>,
        results: Range<usize>,
    ) -> Area {
        let start = self.kernel_start(group, sources.start, results.start);
        Area {
            start,
            rows: results.len(),
            pitch: self.result_weight_pitch,
            len: sources.len() * self.taps,
        }
    }

    /// Where the kernel that joins two channels of a group starts in the weight.
    pub(super) fn kernel_start(&self, group: usize, source: usize, result: usize) -> usize {
        group * self.source_channels * self.result_channels * self.taps
            + source * self.source_weight_pitch
            + result * self.result_weight_pitch
    }
}

/// `len` positions that are consecutive both in a tensor and in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub tensor: usize,
    pub buffer: usize,
    pub len: usize,
}

/// Where a tensor keeps its positions and channels.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub lens: Dims,
    pub pitches: Dims,
    pub channel_pitch: usize,
}

impl Layout {
    fn new(lens: Dims, channels: usize) -> Self {
        let mut pitches = dense_pitches(lens);
        let channel_pitch = pitches[0];
        pitches[0] *= channels;
        Self { lens, pitches, channel_pitch }
    }

    /// The longest spans that copy a box of `extent` between one channel and a dense buffer.
    pub(super) fn spans(&self, extent: Dims) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        for (row, point) in rows(extent).enumerate() {
            let tensor = dot(point, self.pitches);
            match spans.last_mut() {
                Some(last) if last.tensor + last.len == tensor => last.len += extent[3],
                _ => spans.push(Span { tensor, buffer: row * extent[3], len: extent[3] }),
            }
        }
        spans
    }
}

pub(super) fn volume(dims: Dims) -> usize {
    dims.iter().product()
}

pub(super) fn dense_pitches([_, depth, height, width]: Dims) -> Dims {
    [depth * height * width, height * width, width, 1]
}

pub(super) fn dot(a: Dims, b: Dims) -> usize {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Every point of a box in row-major order.
pub(super) fn points(dims: Dims) -> impl Iterator<Item = Dims> {
    let mut next = [0; 4];
    (0..volume(dims)).map(move |_| {
        let point = next;
        next = next_point(point, dims);
        point
    })
}

/// In row-major order. The first follows the last.
#[inline]
fn next_point(mut point: Dims, dims: Dims) -> Dims {
    for axis in (0..4).rev() {
        point[axis] += 1;
        if point[axis] < dims[axis] {
            break;
        }
        point[axis] = 0;
    }
    point
}

/// The first point of every row of a box.
pub(super) fn rows([batch, depth, height, _]: Dims) -> impl Iterator<Item = Dims> {
    points([batch, depth, height, 1])
}
