//! Cuts the inputs of a block of windows into pieces that are small enough to stage.

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::Axis;

use crate::parts::{even_part, part, unravel};
use crate::windows::Ranges;

/// Some entries that are contiguous in a plane.
pub(super) struct Piece {
    /// Counted through the plane.
    pub entries: Range<usize>,
    /// For each axis, and each window of the block along it, the taps that read this piece.
    pub taps: [Vec<Taps>; 3],
}

/// Neighbouring taps of one window along one axis. Each axis adds its part to a number and a place.
#[derive(Clone, Copy)]
pub(super) struct Taps {
    pub count: usize,
    /// The first one's number within its window.
    pub number: usize,
    /// What the first one reads, counted through the piece.
    pub place: usize,
}

/// From one tap to the next along each axis.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub number: [usize; 3],
    pub place: [usize; 3],
}

impl Steps {
    pub(super) fn of(axes: [Axis; 3]) -> Self {
        let entries = pitches(axes.map(|axis| axis.input));
        Self {
            number: pitches(axes.map(|axis| axis.kernel)),
            place: from_fn(|axis| axes[axis].dilation.min(axes[axis].input) * entries[axis]),
        }
    }
}

/// The pieces that `windows` read, in row-major order. None has more than `limit` entries.
pub(super) fn pieces(
    axes: [Axis; 3],
    windows: &Ranges,
    limit: usize,
) -> impl Iterator<Item = Piece> {
    let span: Ranges = from_fn(|axis| spanned(axes[axis], &windows[axis]));
    let sizes: [usize; 3] = from_fn(|axis| {
        let is_whole = |later: usize| span[later].len() == axes[later].input;
        let inner: usize = axes[axis + 1..].iter().map(|later| later.input).product();
        let most = if (axis + 1..3).all(is_whole) { limit / inner } else { 1 };
        even_part(span[axis].len().max(1), most)
    });
    let grid = from_fn(|axis| span[axis].len().div_ceil(sizes[axis]));
    let piece = move |index| {
        let corner: [usize; 3] = unravel(index, grid);
        let inputs = from_fn(|axis| {
            let within = part(span[axis].len(), sizes[axis], corner[axis]);
            span[axis].start + within.start..span[axis].start + within.end
        });
        Piece::new(axes, windows, &inputs)
    };
    (0..grid.iter().product()).map(piece).filter(Piece::is_read)
}

impl Piece {
    fn new(axes: [Axis; 3], windows: &Ranges, inputs: &Ranges) -> Self {
        let entries = pitches(axes.map(|axis| axis.input));
        let numbers = pitches(axes.map(|axis| axis.kernel));
        let first: usize = (0..3).map(|axis| inputs[axis].start * entries[axis]).sum();
        let len: usize = inputs.iter().map(Range::len).product();
        let along = |axis: usize| {
            let taps = |window| Taps::reading(axes[axis], window, &inputs[axis]);
            let scaled = |taps: Taps| Taps {
                count: taps.count,
                number: taps.number * numbers[axis],
                place: taps.place * entries[axis],
            };
            windows[axis].clone().map(taps).map(scaled).collect()
        };
        Self { entries: first..first + len, taps: from_fn(along) }
    }

    /// A large dilation steps over whole pieces.
    fn is_read(&self) -> bool {
        self.taps.iter().all(|windows| windows.iter().any(|taps| taps.count > 0))
    }
}

impl Taps {
    /// Those of `window` that read one of `inputs`, as if there were no other axis.
    fn reading(axis: Axis, window: usize, inputs: &Range<usize>) -> Self {
        let first_from = |input: usize| {
            let distance = (input + axis.pad_before).saturating_sub(window * axis.stride);
            distance.div_ceil(axis.dilation).min(axis.kernel)
        };
        let number = first_from(inputs.start);
        let count = first_from(inputs.end) - number;
        let place = if count > 0 { axis.input_at(number, window) - inputs.start } else { 0 };
        Self { count, number, place }
    }
}

/// The inputs from the first of `windows` to the last. All the windows take the whole axis, even
/// where they leave a tail, so that neighbouring rows stay contiguous.
fn spanned(axis: Axis, windows: &Range<usize>) -> Range<usize> {
    if windows.len() == axis.output {
        return 0..axis.input;
    }
    let first = (windows.start * axis.stride).saturating_sub(axis.pad_before);
    first.min(axis.input)..axis.inputs_read(windows.end).min(axis.input)
}

fn pitches([_, height, width]: [usize; 3]) -> [usize; 3] {
    [height * width, width, 1]
}
