//! Cuts a stack of planes into tasks.

use std::array::from_fn;
use std::ops::Range;

use super::reading::Ranges;
use crate::context::Context;
use crate::parallel::Workers;
use crate::parts::{Area, even_part, part, unravel};

/// Equal blocks that are each contiguous in a plane.
pub(crate) struct Blocks {
    pub workers: Workers,
    planes: usize,
    lens: [usize; 3],
    sizes: [usize; 3],
    task_planes: usize,
}

/// The same block of some planes.
pub(crate) struct Block {
    pub planes: Range<usize>,
    pub ranges: Ranges,
    /// The same entries, counted through a plane.
    pub entries: Range<usize>,
    plane_len: usize,
}

impl Blocks {
    /// For `planes` of `lens`, in blocks of at most `limit` entries.
    pub(crate) fn new(
        context: &Context,
        workers: Workers,
        planes: usize,
        lens: [usize; 3],
        limit: usize,
    ) -> Self {
        let plane_len = lens.iter().product::<usize>();
        let balanced = (planes * plane_len).div_ceil(workers.balanced_tasks());
        let limit = limit.min(balanced.max(lens[2].min(context.tuning.windows.window_block)));
        // An axis is cut only if those before it are cut into single entries.
        let sizes = from_fn(|axis| {
            even_part(lens[axis], limit / lens[axis + 1..].iter().product::<usize>())
        });
        Self { workers, planes, lens, sizes, task_planes: (balanced / plane_len).max(1) }
    }

    /// Every block once. No two share an entry of a plane.
    pub(crate) fn tasks(&self) -> impl ExactSizeIterator<Item = Block> + Send {
        let [depth, height, width] = from_fn(|axis| self.lens[axis].div_ceil(self.sizes[axis]));
        let grid = [self.planes.div_ceil(self.task_planes), depth, height, width];
        (0..grid.iter().product()).map(move |task| self.block(unravel(task, grid)))
    }

    fn block(&self, [planes, place @ ..]: [usize; 4]) -> Block {
        let ranges: Ranges = from_fn(|axis| part(self.lens[axis], self.sizes[axis], place[axis]));
        let [zs, ys, xs] = &ranges;
        let first = (zs.start * self.lens[1] + ys.start) * self.lens[2] + xs.start;
        Block {
            planes: part(self.planes, self.task_planes, planes),
            entries: first..first + zs.len() * ys.len() * xs.len(),
            ranges,
            plane_len: self.lens.iter().product(),
        }
    }
}

impl Block {
    /// Its place in a tensor that has `copies` consecutive planes for each of its own.
    pub(crate) fn area(&self, copies: usize) -> Area {
        Area {
            start: self.planes.start * copies * self.plane_len + self.entries.start,
            rows: self.planes.len() * copies,
            pitch: self.plane_len,
            len: self.entries.len(),
        }
    }
}
