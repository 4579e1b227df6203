//! The box that one block of cells reads, for one vector of channels.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice;

use crate::conv::blocking::{Blocking, Span};
use crate::conv::correlation::{
    Correlation, Dims, Layout, dense_pitches, dot, points, rows, volume,
};
use crate::index::Table;
use crate::long_sums::RUN;
use crate::parts::Area;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::Values;
use crate::transpose::Lanes;
use crate::tuning::Tuning;

pub(in crate::conv) const NAME: &str = "DepthwiseLanes";
/// A box may be this much larger than is wanted, to keep its halo from dominating.
const OVERSIZE: usize = 4;

/// The blocks, if this kernel can do `correlation`. They depend on the shape alone.
pub(in crate::conv) fn blocking<S: Simd>(
    correlation: &Correlation,
    tuning: &Tuning,
) -> Option<Blocking> {
    let is_depthwise = correlation.source_channels == 1 && correlation.result_channels == 1;
    let phases = volume(correlation.phases());
    let steps = correlation.dims(|line| line.step).into_iter().fold(1, usize::saturating_mul);
    if !is_depthwise || correlation.taps.max(phases).max(steps) > RUN {
        return None;
    }
    let wanted = tuning.depthwise_box_bytes / size_of::<S::Vector>();
    // An item of its own is contiguous, and so is fetched ahead best.
    let item_cells = volume(correlation.cells()) / correlation.cells()[0];
    let blocking = Blocking::new(correlation, (wanted / steps.max(phases)).min(item_cells));
    let len = box_lens(correlation, blocking.size).into_iter().fold(1, usize::saturating_mul);
    (len <= OVERSIZE * wanted.max(RUN)).then_some(blocking)
}

fn box_lens(correlation: &Correlation, cells: Dims) -> Dims {
    from_fn(|axis| {
        let line = &correlation.lines[axis];
        (cells[axis] - 1) * line.step + line.reach().start().abs_diff(*line.reach().end()) + 1
    })
}

/// Where a box keeps things; the same for every block of a call.
pub(super) struct BoxLayout {
    lens: Dims,
    /// The source position of the first entry, for a block that starts at cell 0.
    corner: [isize; 4],
    steps: Dims,
    source: Layout,
    channels: usize,
}

/// The taps that one phase sums.
pub(super) struct Phase {
    pub place: Dims,
    /// Positions in the kernel.
    pub taps: Vec<usize>,
    /// Of each tap, from a cell's origin, in elements.
    pub offsets: Table,
}

impl BoxLayout {
    pub(super) fn new(correlation: &Correlation, cells: Dims) -> Self {
        Self {
            lens: box_lens(correlation, cells),
            corner: correlation.lines.each_ref().map(|line| *line.reach().start()),
            steps: correlation.dims(|line| line.step),
            source: correlation.source(),
            channels: correlation.groups,
        }
    }

    /// Of a box and its tables.
    pub(super) fn bytes<S: Simd>(&self) -> usize {
        volume(self.lens) * (size_of::<S::Vector>() + size_of::<usize>() + size_of::<Span>())
    }

    /// The window of every cell of a block, in elements.
    pub(super) fn origins<S: Simd>(&self, cells: Dims) -> Table {
        let pitches = dense_pitches(self.lens);
        let pitches = from_fn(|axis| pitches[axis] * self.steps[axis] * S::LANES);
        points(cells).map(|cell| dot(cell, pitches)).collect()
    }

    /// Every phase in row-major order.
    pub(super) fn phases<S: Simd>(&self, correlation: &Correlation) -> Vec<Phase> {
        let offset = |shift: [isize; 4]| {
            dot(from_fn(|axis| shift[axis].abs_diff(self.corner[axis])), dense_pitches(self.lens))
                * S::LANES
        };
        let phase = |place: Dims| Phase {
            place,
            taps: correlation.taps_of(place).map(|(tap, _)| tap).collect(),
            offsets: correlation.taps_of(place).map(|(_, shift)| offset(shift)).collect(),
        };
        points(correlation.phases()).map(phase).collect()
    }

    /// The entries of a block's box that lie inside the source, and where the first is in channel 0.
    fn inside(&self, first_cell: Dims) -> ([Range<usize>; 4], usize) {
        let first: [isize; 4] =
            from_fn(|axis| (first_cell[axis] * self.steps[axis]) as isize + self.corner[axis]);
        let entries = from_fn(|axis| {
            let before = |position: isize| {
                (position - first[axis]).clamp(0, self.lens[axis] as isize) as usize
            };
            before(0)..before(self.source.lens[axis] as isize)
        });
        (entries, dot(first.map(|position| position.max(0) as usize), self.source.pitches))
    }
}

/// One thread's box.
pub(super) struct PaddedBox<'a, S: Simd> {
    simd: S,
    layout: &'a BoxLayout,
    source: Values<'a, S::Elem>,
    entries: Scratch<S::Vector>,
    /// What `spans`, `places` and the zeros around them were prepared for.
    inside: Option<[Range<usize>; 4]>,
    /// Between the source and `places`.
    spans: Vec<Span>,
    /// The entry of each position that is read.
    places: Vec<usize>,
}

impl<'a, S: Simd> PaddedBox<'a, S> {
    pub(super) fn new(simd: S, layout: &'a BoxLayout, source: Values<'a, S::Elem>) -> Self {
        let len = volume(layout.lens);
        Self {
            simd,
            layout,
            source,
            entries: Scratch::new(len),
            inside: None,
            spans: Vec::new(),
            places: Vec::with_capacity(len),
        }
    }

    /// Transposes one `vector` of the channels of the block at `first_cell`.
    pub(super) fn load(&mut self, first_cell: Dims, vector: usize) {
        let (inside, corner) = self.layout.inside(first_cell);
        if self.inside.as_ref() != Some(&inside) {
            self.aim(inside);
        }
        let simd = self.simd;
        let lanes =
            Lanes::of_vector::<S>(vector, self.layout.channels, self.layout.source.channel_pitch);
        let entries: &mut [S::Vector] = &mut self.entries;
        for span in &self.spans {
            let values = self.source.skip(corner + vector * S::LANES * lanes.pitch + span.tensor);
            let places = &self.places[span.buffer..][..span.len];
            let entries = &mut *entries;
            simd.vectorize(
                #[inline(always)]
                move || {
                    values.load_transposed(simd, lanes, places.len(), |i, column| {
                        entries[places[i]] = column
                    })
                },
            );
        }
    }

    pub(super) fn entries(&self) -> &[S::Elem] {
        cast_slice(&self.entries)
    }

    /// About what another load would read, for fetching ahead.
    pub(super) fn areas(&self, first_cell: Dims, vector: usize) -> impl Iterator<Item = Area> {
        let pitch = self.layout.source.channel_pitch;
        let corner = self.layout.inside(first_cell).1 + vector * S::LANES * pitch;
        self.spans.iter().map(move |span| Area {
            start: corner + span.tensor,
            rows: S::LANES,
            pitch,
            len: span.len,
        })
    }

    fn aim(&mut self, inside: [Range<usize>; 4]) {
        let extent = inside.each_ref().map(Range::len);
        let pitches = dense_pitches(self.layout.lens);
        let first = dot(inside.each_ref().map(|entries| entries.start), pitches);
        self.places.clear();
        for row in rows(extent) {
            let start = first + dot(row, pitches);
            self.places.extend(start..start + extent[3]);
        }
        self.spans =
            if volume(extent) == 0 { Vec::new() } else { self.layout.source.spans(extent) };
        self.entries.fill(self.simd.zero());
        self.inside = Some(inside);
    }
}
