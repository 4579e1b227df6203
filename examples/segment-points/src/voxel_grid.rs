//! A whole tile's points by voxel, and its voxels by cell, in a few bytes for each point.

use std::ops::Range;

use anyhow::{Result, ensure};

/// Voxels along a side of a cell. It is a multiple of the network's coarsest stride, 8, and the
/// network sees 24 voxels past such a cell. A deeper network needs larger cells.
const CELL_SIDE: i32 = 32;

pub struct VoxelGrid {
    /// The indices of the points, voxel after voxel, and rising within each.
    points: Vec<u32>,
    /// Where each voxel starts among them, and where the last one ends.
    starts: Vec<u32>,
    pub cells: Vec<Cell>,
}

/// A cube of the grid that holds some points.
#[derive(Clone)]
pub struct Cell {
    pub place: [i32; 3],
    /// The numbers of its occupied voxels.
    pub voxels: Range<usize>,
}

/// Sorts by cell, then by voxel, then by point.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    cell: [i32; 3],
    voxel_in_cell: [u8; 3],
    point: u32,
}

impl VoxelGrid {
    /// Of fewer than 2^32 points, with a corner of a voxel at the origin.
    pub fn new(positions: &[[f64; 3]], voxel_size: f64) -> Result<Self> {
        let mut entries = Vec::with_capacity(positions.len());
        for (point, position) in (0..).zip(positions) {
            let voxel = position.map(|value| (value / voxel_size).floor());
            // Half of the range, since training turns the points.
            ensure!(
                voxel.iter().all(|index| index.abs() < f64::from(i32::MAX / 2)),
                "a point lies {position:?} from the others, which is over 2^30 voxels of {voxel_size}"
            );
            let cell = voxel.map(|index| (index as i32).div_euclid(CELL_SIDE));
            let voxel_in_cell = voxel.map(|index| (index as i32).rem_euclid(CELL_SIDE) as u8);
            entries.push(Entry { cell, voxel_in_cell, point });
        }
        entries.sort_unstable();

        let mut starts = vec![0];
        let mut cells = Vec::new();
        let mut end = 0;
        for cell in entries.chunk_by(|one, next| one.cell == next.cell) {
            let first = starts.len() - 1;
            for voxel in cell.chunk_by(|one, next| one.voxel_in_cell == next.voxel_in_cell) {
                end += voxel.len() as u32;
                starts.push(end);
            }
            cells.push(Cell { place: cell[0].cell, voxels: first..starts.len() - 1 });
        }
        Ok(Self { points: entries.iter().map(|entry| entry.point).collect(), starts, cells })
    }

    pub fn voxel_count(&self) -> usize {
        self.starts.len() - 1
    }

    /// At least one, in rising order.
    pub fn points_of(&self, voxel: usize) -> &[u32] {
        &self.points[self.starts[voxel] as usize..self.starts[voxel + 1] as usize]
    }

    /// For each point, the class of its voxel.
    pub fn by_point(&self, by_voxel: &[u8]) -> Vec<u8> {
        let mut classes = vec![0; self.points.len()];
        for (voxel, &class) in by_voxel.iter().enumerate() {
            self.points_of(voxel).iter().for_each(|&point| classes[point as usize] = class);
        }
        classes
    }

    /// For each voxel, the class of its first point.
    pub fn by_voxel(&self, by_point: &[u8]) -> Vec<u8> {
        (0..self.voxel_count()).map(|voxel| by_point[self.points_of(voxel)[0] as usize]).collect()
    }
}
