//! A unit's part of a panel, in registers on its way from global to shared memory.

use cubecl::prelude::*;

use super::panel::{Loader, Tail};

/// The offset of a position that is all zeros: padding, or a missing neighbour.
pub(crate) const ABSENT: u32 = u32::MAX;

/// Values keep their type until they are stored, so that nothing waits for a load before then.
///
/// No load has a branch. One that is not wanted reads some other entry, and zeros are stored for it.
#[derive(CubeType)]
pub(crate) struct Stage<E: Float, W: Size> {
    /// Of each round's position, in loads.
    offsets: Array<u32>,
    /// `[round, vector, load]`.
    values: Array<Vector<E, W>>,
    /// Of the source, from this unit's first of the last fetch on.
    channels_left: u32,
    first_position: u32,
    first_vector: u32,
    #[cube(comptime)]
    loader: Loader,
}

#[cube]
impl<E: Float, W: Size> Stage<E, W> {
    pub(crate) fn new(#[comptime] loader: Loader) -> Stage<E, W> {
        let position_lanes = comptime![loader.position_lanes as u32];
        let vector_lanes = comptime![loader.vector_lanes as u32];
        let (position, first_vector) = if comptime![loader.channels_last] {
            (UNIT_POS / vector_lanes, UNIT_POS % vector_lanes)
        } else {
            (UNIT_POS % position_lanes, UNIT_POS / position_lanes)
        };
        let mut first_position = position;
        if comptime![loader.position_lanes * loader.vector_lanes < loader.units] {
            let is_idle = UNIT_POS >= comptime![position_lanes * vector_lanes];
            first_position = select(is_idle, comptime![loader.panel.positions as u32], position);
        }
        Stage::<E, W> {
            offsets: Array::<u32>::new(comptime![loader.rounds()]),
            values: Array::<Vector<E, W>>::new(comptime![loader.loads()]),
            channels_left: 0u32,
            first_position,
            first_vector,
            loader,
        }
    }

    /// The position that this unit fetches in `round`. It may lie past the panel.
    pub(crate) fn position(&self, #[comptime] round: usize) -> u32 {
        let loader = comptime![self.loader];
        self.first_position + comptime![(round * loader.position_lanes) as u32]
    }

    /// Whether the panel has the position of `round`.
    pub(crate) fn has(&self, #[comptime] round: usize) -> bool {
        let loader = comptime![self.loader];
        let always = comptime![
            (round + 1) * loader.position_lanes <= loader.panel.positions
                && loader.position_lanes * loader.vector_lanes == loader.units
        ];
        if always {
            true.runtime()
        } else {
            self.position(round) < comptime![loader.panel.positions as u32]
        }
    }

    /// Has later fetches take the position of `round` from `offset`, or zeros if it is not `present`.
    pub(crate) fn aim(&mut self, #[comptime] round: usize, offset: u32, present: bool) {
        self.offsets[round] = select(present && self.has(round), offset, ABSENT.runtime());
    }

    /// Starts to load the panel's channels, from `first_channel` on. Those from `channels` on are zeros.
    ///
    /// The loads of neighbouring channels lie `pitch` apart, and the `source` must have them all from 0 on.
    pub(crate) fn fetch(
        &mut self,
        source: &Array<Vector<E, W>>,
        first_channel: u32,
        channels: u32,
        pitch: u32,
    ) {
        let loader = comptime![self.loader];
        let load_width = comptime![loader.load_width as u32];
        let vector_loads = comptime![loader.vector_loads()];
        let loads = comptime![loader.loads() / loader.rounds()];
        let own_first = first_channel + self.first_vector * comptime![loader.panel.width() as u32];
        self.channels_left = channels.max(own_first) - own_first;
        #[unroll]
        for load in 0..loads {
            let vector = comptime![load / vector_loads * loader.vector_lanes];
            let mut first = own_first / load_width + comptime![(vector * vector_loads) as u32];
            let mut lane = comptime![(load % vector_loads) as u32].runtime();
            if comptime![loader.tail == Tail::Vectors] {
                first = first.min(channels / load_width - comptime![vector_loads as u32]);
            }
            if comptime![loader.tail == Tail::Channels] {
                first = (first + lane).min(channels - 1);
                lane = 0;
            }
            #[unroll]
            for round in 0..comptime![loader.rounds()] {
                let offset = select(self.offsets[round] != ABSENT, self.offsets[round], 0u32);
                let at = offset + first * pitch + lane * pitch;
                self.values[comptime![round * loads + load]] = source[at as usize];
            }
        }
    }

    /// Writes what was last fetched.
    pub(crate) fn store<F: Float, N: Size>(&self, shared: &mut SharedMemory<Vector<F, N>>) {
        let loader = comptime![self.loader];
        let panel = comptime![loader.panel];
        let pitch = comptime![panel.position_pitch() as u32];
        #[unroll]
        for own in 0..comptime![loader.stores()] {
            let round = comptime![own / loader.vector_rounds()];
            let skipped = comptime![own % loader.vector_rounds() * loader.vector_lanes];
            let vector = self.first_vector + comptime![skipped as u32];
            let mut is_inside = self.has(round);
            if comptime![skipped + loader.vector_lanes > panel.position_vectors()] {
                is_inside = is_inside && vector < comptime![panel.position_vectors() as u32];
            }
            if is_inside {
                let group = vector / pitch * comptime![panel.group_pitch() as u32];
                let at = group + self.position(round) * pitch + vector % pitch;
                let channel = comptime![(skipped * panel.width()) as u32];
                let mut is_wanted = self.offsets[round] != ABSENT;
                if comptime![loader.tail == Tail::Vectors] {
                    is_wanted = is_wanted && channel < self.channels_left;
                }
                shared[at as usize] = self.vector::<F, N>(own, channel);
                // A second store is one instruction, and choosing zeros would be one for each lane.
                if !is_wanted {
                    shared[at as usize] = Vector::new(F::cast_from(0.0f32));
                }
            }
        }
    }

    /// The `own`th that this unit fetched, which starts so many channels after its first.
    fn vector<F: Float, N: Size>(
        &self,
        #[comptime] own: usize,
        #[comptime] channel: u32,
    ) -> Vector<F, N> {
        let loader = comptime![self.loader];
        let mut vector = Vector::<F, N>::new(F::cast_from(0.0f32));
        #[unroll]
        for lane in 0..comptime![loader.lanes] {
            let loaded = self.values[comptime![(own * loader.lanes + lane) / loader.load_width]];
            let mut value = loaded[comptime![lane % loader.load_width]];
            if comptime![loader.tail == Tail::Channels] {
                let is_real = comptime![channel + lane as u32] < self.channels_left;
                value = select(is_real, value, E::cast_from(0.0f32));
            }
            vector[lane] = F::cast_from(value);
        }
        vector
    }
}
