//! What a block of cells reads, roughly, for fetching it ahead.

use std::ops::Range;

use super::correlation::{CellRun, Correlation};
use crate::parts::Area;

/// With more areas than this, each is too short to be worth fetching.
pub(super) const MOST_AREAS: usize = 32;

impl Correlation {
    /// The areas of some source `channels` that these `runs` of cells read, unless they are too many.
    pub(super) fn footprint(
        &self,
        runs: impl Iterator<Item = CellRun>,
        channels: Range<usize>,
    ) -> Vec<Area> {
        let layout = self.source();
        let pitch = layout.channel_pitch;
        let mut areas: Vec<Area> = Vec::new();
        let mut runs = runs.peekable();
        while let Some(first) = runs.next() {
            let [item, z, y, x] = first.first;
            let mut cell_rows = y..y + 1;
            while runs.next_if(|run| run.first[..2] == [item, z]).is_some() {
                cell_rows.end += 1;
            }
            let columns = if cell_rows.len() == 1 {
                self.lines[3].reads(x..x + first.len)
            } else {
                0..layout.lens[3]
            };
            let rows = self.lines[2].reads(cell_rows);
            // A kernel of one row leaves out the rows between its strides.
            let row_step = if self.lines[2].kernel == 1 { self.lines[2].step } else { 1 };
            for slice in self.lines[1].reads(z..z + 1) {
                let corner = channels.start * pitch
                    + item * layout.pitches[0]
                    + slice * layout.pitches[1]
                    + columns.start;
                for start in
                    rows.clone().step_by(row_step).map(|row| corner + row * layout.pitches[2])
                {
                    match areas.last_mut() {
                        Some(area) if area.start + area.len == start => area.len += columns.len(),
                        _ => areas.push(Area {
                            start,
                            rows: channels.len(),
                            pitch,
                            len: columns.len(),
                        }),
                    }
                    if areas.len() > MOST_AREAS {
                        return Vec::new();
                    }
                }
            }
        }
        areas
    }
}
