//! Chooses the shape of a box. It is an argument of the kernels, so it may follow the sizes.

use super::UNITS;
use super::layer::{Line, Pass};
use super::stencil::VECTOR;
use crate::context::Context;
use crate::tuning::Tuning;

/// The directions in which a box can grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Channels,
    Z,
    Y,
    /// Along x. A box takes one phase of each other axis.
    Phases,
    Strips,
}

use Direction::{Channels, Phases, Strips, Y, Z};

/// A box's size in each [`Direction`]. Along z and y it counts the results of one source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape([usize; 5]);

/// Vectors that a cube's shared memory holds.
pub(super) fn shared_vectors(context: &Context) -> usize {
    context.tuning.slide.shared_bytes / (VECTOR * context.device.accumulator().size())
}

impl Shape {
    /// A large box that `fits`, and that leaves enough boxes to fill a GPU. Nothing if none fits.
    pub(super) fn choose(
        pass: &Pass,
        tuning: &Tuning,
        fits: impl Fn(Self) -> bool,
    ) -> Option<Self> {
        let whole = Self::whole(pass);
        let most_strips = most_strips(pass, whole, tuning);
        let mut shape = Some(Self([1; 5])).filter(|&least| fits(least))?;
        for (direction, wanted) in growth(pass, tuning) {
            let room = most_strips / shape.with(direction, 1).strips();
            let len = whole.len(direction);
            let largest =
                largest_between(shape.len(direction), wanted.min(len).min(room), |size| {
                    fits(shape.with(direction, size))
                });
            let is_lanes = direction == Channels && pass.stencil.is_channels_last;
            let size = match is_lanes && largest < len {
                // So that a box starts at a whole sector of memory.
                true => 1 << largest.ilog2(),
                false => len.div_ceil(len.div_ceil(largest)),
            };
            shape = shape.with(direction, size);
        }
        Some(shape)
    }

    /// The box that would hold one batch item, in one phase of z and y.
    fn whole(pass: &Pass) -> Self {
        let [z, y, x] = &pass.lines;
        let sources = |line: &Line| line.results().div_ceil(line.taps.up);
        Self([
            pass.channels,
            sources(z),
            sources(y),
            x.phases(),
            x.results().div_ceil(x.taps.strip()),
        ])
    }

    fn with(mut self, direction: Direction, size: usize) -> Self {
        self.0[direction as usize] = size;
        self
    }

    pub(super) fn len(self, direction: Direction) -> usize {
        self.0[direction as usize]
    }

    /// In all its rows.
    pub(super) fn strips(self) -> usize {
        self.0.into_iter().fold(1, usize::saturating_mul)
    }

    /// How many such boxes cover a pass in one direction.
    pub(super) fn count(self, pass: &Pass, direction: Direction) -> usize {
        Self::whole(pass).len(direction).div_ceil(self.len(direction))
    }

    /// Its results, in slots of `width` entries.
    pub(super) fn results(self, pass: &Pass, width: usize) -> Block {
        let stencil = pass.stencil;
        Block {
            channels: self.len(Channels),
            phases: self.len(Phases),
            extents: [
                self.len(Z) * stencil.z.up,
                self.len(Y) * stencil.y.up,
                self.len(Strips) * stencil.x.strip(),
            ],
            width,
        }
    }

    /// What they read, in vectors.
    pub(super) fn sources(self, pass: &Pass) -> Block {
        let results = self.results(pass, VECTOR);
        let taps = pass.stencil.axes();
        let reach = |axis: usize| taps[axis].reach(results.extents[axis], taps[axis].count);
        Block { extents: [0, 1, 2].map(reach), ..results }
    }
}

/// The directions in which a box grows, in order, and how far each time.
fn growth(pass: &Pass, tuning: &Tuning) -> impl Iterator<Item = (Direction, usize)> {
    const ALL: usize = usize::MAX;
    let stencil = pass.stencil;
    let lanes = if stencil.is_channels_last { Channels } else { Phases };
    let steps = [
        // No smaller than its border.
        (Strips, stencil.x.count.div_ceil(stencil.x.strip())),
        (Y, stencil.y.count),
        (Z, stencil.z.count),
        // Long runs of memory.
        (lanes, tuning.slide.lanes),
        (Strips, if stencil.z.spans() { 4 } else { 8 }),
        // Little border.
        (Y, 8),
        (Z, 8),
        (Y, ALL),
        (Z, ALL),
        (Strips, 24),
        // Neighbouring units take neighbouring rows, and eight rows lie in different banks.
        (Channels, 8),
        (Phases, ALL),
        (Strips, ALL),
        (Channels, ALL),
    ];
    steps.into_iter().filter(move |(direction, _)| match direction {
        Z => stencil.z.spans(),
        Y => stencil.y.spans(),
        _ => true,
    })
}

/// Of one box.
fn most_strips(pass: &Pass, whole: Shape, tuning: &Tuning) -> usize {
    /// More than any shared memory holds.
    const LIMIT: usize = 4096;
    let [z, y, _] = &pass.lines;
    let strips = whole.strips().saturating_mul(pass.batch * z.phases() * y.phases());
    let strip_products = pass.stencil.taps() * pass.stencil.x.strip();
    let worthwhile = (tuning.slide.fewest_products / strip_products).clamp(1, UNITS);
    (strips / tuning.busy_cubes).clamp(worthwhile, LIMIT)
}

/// The largest size up to `most` that `fits`, or else `least`.
fn largest_between(mut least: usize, mut most: usize, fits: impl Fn(usize) -> bool) -> usize {
    while least < most {
        let middle = (least + most).div_ceil(2);
        if fits(middle) {
            least = middle;
        } else {
            most = middle - 1;
        }
    }
    least
}

/// A box's part of one tensor in shared memory: `[channels, z, y, phases]` rows of slots along x.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub channels: usize,
    pub phases: usize,
    /// Entries along z, y and x.
    pub extents: [usize; 3],
    /// Entries in a slot.
    pub width: usize,
}

impl Block {
    pub(super) fn rows(self) -> usize {
        self.channels * self.extents[0] * self.extents[1] * self.phases
    }

    pub(super) fn row_slots(self) -> usize {
        self.extents[2].div_ceil(self.width)
    }

    /// Odd, so that neighbouring rows start in different banks.
    pub(super) fn row_pitch(self) -> usize {
        self.row_slots() | 1
    }

    pub(super) fn slots(self) -> usize {
        self.rows().saturating_mul(self.row_pitch())
    }
}
