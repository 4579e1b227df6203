//! Which source each tap joins to each result. All of this is known when a shader is built.

/// Entries in one load from shared memory.
pub(super) const VECTOR: usize = 4;

/// The most taps along x that are unrolled together.
pub(super) const CHUNK: usize = 16;

/// An undilated kernel along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Taps {
    pub count: usize,
    /// Sources from one result to the next: the stride of a forward pass.
    pub down: usize,
    /// Results from one source to the next: the stride of an input gradient.
    pub up: usize,
}

impl Taps {
    /// Whether a result reads anything but the source at its own position.
    pub(super) fn spans(self) -> bool {
        self != Self { count: 1, down: 1, up: 1 }
    }

    /// The first tap of result 0 that meets a source.
    pub(super) fn first(self) -> usize {
        (self.count - 1) % self.up
    }

    /// What `tap` of `result` reads. With `up`, most taps fall between two sources.
    pub(super) fn source(self, result: usize, tap: usize) -> Option<usize> {
        let position = result * self.down + tap;
        (position % self.up == self.first()).then_some(position / self.up)
    }

    /// How many sources the first `taps` of the first `results` reach.
    pub(super) fn reach(self, results: usize, taps: usize) -> usize {
        ((results - 1) * self.down + taps - 1).saturating_sub(self.first()) / self.up + 1
    }

    /// Sources from the first of `results` to the result after them.
    pub(super) fn advance(self, results: usize) -> usize {
        results * self.down / self.up
    }

    /// Results of one unit along x. Every strip's window starts at a whole vector.
    pub(super) fn strip(self) -> usize {
        VECTOR * self.up.max(2)
    }

    /// Taps that are unrolled together along x. Every chunk's window starts at a whole vector.
    pub(super) fn chunk(self) -> usize {
        let least = VECTOR * self.up;
        least * (CHUNK / least).max(1)
    }
}

/// A layer's options, as far as they pick the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stencil {
    pub z: Taps,
    pub y: Taps,
    pub x: Taps,
    /// Whether x has phases.
    pub is_phased: bool,
    /// Whether neighbours in memory are channels. There is then only x.
    pub is_channels_last: bool,
}

impl Stencil {
    pub(super) fn axes(self) -> [Taps; 3] {
        [self.z, self.y, self.x]
    }

    /// Rows of taps along x in one channel's kernel.
    pub(super) fn tap_rows(self) -> usize {
        self.z.count * self.y.count
    }

    pub(super) fn taps(self) -> usize {
        self.tap_rows() * self.x.count
    }
}
