//! An operand's part of one stage in shared memory, and which unit fetches what of it.

use cubecl::prelude::*;

/// `[groups, positions, channels of a group]`, in vectors of channels.
///
/// A group is what one load takes: a vector, or the width of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Panel {
    pub positions: usize,
    pub groups: usize,
    pub group_len: usize,
}

impl Panel {
    pub(crate) fn channels(self) -> usize {
        self.groups * self.group_len
    }

    /// Channels in a vector.
    pub(crate) fn width(self) -> usize {
        self.group_len.min(4)
    }

    /// Vectors from one position to the next.
    pub(crate) fn position_pitch(self) -> usize {
        self.group_len / self.width()
    }

    /// Vectors from one group to the next. An odd count of positions spreads the groups over the banks.
    pub(crate) fn group_pitch(self) -> usize {
        (self.positions | 1) * self.position_pitch()
    }

    pub(crate) fn vectors(self) -> usize {
        self.groups * self.group_pitch()
    }

    /// Vectors of one position, over all the groups.
    pub(super) fn position_vectors(self) -> usize {
        self.channels() / self.width()
    }
}

/// How the tensor that fills a panel lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    /// Of the whole tensor, or of one of its groups.
    pub channels: usize,
    /// If not, positions are neighbours in memory.
    pub channels_last: bool,
}

/// What a unit's loads may reach of the channels past the source's last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Tail {
    None,
    /// Only whole vectors.
    Vectors,
    /// Part of a vector too.
    Channels,
}

/// Units form a grid over a panel, in the order of its source, and cover it in rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Loader {
    pub panel: Panel,
    /// Channels in one load from global memory.
    pub load_width: usize,
    /// Those of a vector that are loaded: all, unless the source has fewer channels than that.
    pub(super) lanes: usize,
    pub(super) channels_last: bool,
    pub(super) tail: Tail,
    pub(super) position_lanes: usize,
    pub(super) vector_lanes: usize,
    pub(super) units: usize,
}

impl Loader {
    pub(crate) fn new(panel: Panel, source: Source, units: usize) -> Self {
        let Source { channels, channels_last } = source;
        let vectors = panel.position_vectors();
        let (position_lanes, vector_lanes) = if channels_last {
            let vector_lanes = vectors.min(units);
            (panel.positions.min(units / vector_lanes), vector_lanes)
        } else {
            let position_lanes = position_lanes(panel.positions, vectors, units);
            (position_lanes, vectors.min(units / position_lanes))
        };
        let loads_vectors = channels_last && channels.is_multiple_of(panel.width());
        let lanes = panel.width().min(channels);
        let tail = if !channels.is_multiple_of(lanes) {
            Tail::Channels
        } else if channels.is_multiple_of(panel.channels())
            && vectors.is_multiple_of(vector_lanes)
            && position_lanes * vector_lanes == units
        {
            Tail::None
        } else {
            Tail::Vectors
        };
        Self {
            panel,
            load_width: if loads_vectors { panel.width() } else { 1 },
            lanes,
            channels_last,
            tail,
            position_lanes,
            vector_lanes,
            units,
        }
    }

    /// The positions of one unit.
    pub(crate) fn rounds(self) -> usize {
        self.panel.positions.div_ceil(self.position_lanes)
    }

    /// A unit's vectors of one position.
    pub(super) fn vector_rounds(self) -> usize {
        self.panel.position_vectors().div_ceil(self.vector_lanes)
    }

    /// The loads that fill one vector.
    pub(super) fn vector_loads(self) -> usize {
        self.lanes / self.load_width
    }

    /// The vectors that a unit stores in a stage.
    pub(super) fn stores(self) -> usize {
        self.rounds() * self.vector_rounds()
    }

    /// The loads of a unit in a stage.
    pub(super) fn loads(self) -> usize {
        self.stores() * self.vector_loads()
    }
}

/// Of the ways to take the positions in one or a few rounds, the one that leaves the fewest units idle.
fn position_lanes(positions: usize, vectors: usize, units: usize) -> usize {
    let stores = |&lanes: &usize| positions.div_ceil(lanes) * vectors.div_ceil(units / lanes);
    let sharing = [1, 2, 4].map(|sharers| positions.min(units / sharers).max(1));
    sharing.into_iter().min_by_key(stores).expect("there are three")
}

/// Room for `panel`, aligned as matrix units need it.
#[cube]
pub(crate) fn shared_panel<F: Float, N: Size>(
    #[comptime] panel: Panel,
) -> SharedMemory<Vector<F, N>> {
    SharedMemory::<Vector<F, N>>::new_aligned(comptime![panel.vectors()], 32usize)
}
