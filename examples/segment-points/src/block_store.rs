//! The blocks to train on, in a temporary file, so that memory does not grow with the number of tiles.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::blocks::blocks;
use crate::cloud::Cloud;
use crate::voxel_grid::VoxelGrid;

/// A turned grid needs several points of each voxel to have no holes, but a dense scan has thousands.
const MOST_POINTS_OF_A_VOXEL: usize = 16;

/// The system removes the file however the process ends.
pub struct BlockStore(Mutex<File>);

/// Where a block is in the store.
#[derive(Clone, Copy)]
pub struct Stored {
    start: u64,
    points: usize,
    /// It is the same on every machine.
    pub checksum: u32,
}

impl BlockStore {
    pub fn new() -> Result<Self> {
        Ok(Self(Mutex::new(tempfile::tempfile().with_context(cannot_store)?)))
    }

    /// Stores `cloud` in blocks of at most this many voxels.
    pub fn add(
        &mut self,
        cloud: &Cloud,
        grid: &VoxelGrid,
        most_voxels: usize,
    ) -> Result<Vec<Stored>> {
        let some_points_of = |voxel| {
            let all = grid.points_of(voxel);
            all.iter().copied().step_by(all.len().div_ceil(MOST_POINTS_OF_A_VOXEL))
        };
        let mut stored = Vec::new();
        for block in blocks(&grid.cells, most_voxels, false) {
            let mut points: Vec<u32> = block.voxels().flat_map(some_points_of).collect();
            points.sort_unstable();
            stored.push(self.write(&cloud.select(&points)).with_context(cannot_store)?);
        }
        Ok(stored)
    }

    pub fn read(&self, Stored { start, points, .. }: Stored) -> io::Result<Cloud> {
        let mut cloud = Cloud { positions: vec![[0.0; 3]; points], classes: vec![0; points] };
        let mut file = self.0.lock().expect("no reader panics");
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(bytemuck::cast_slice_mut(&mut cloud.positions))?;
        file.read_exact(&mut cloud.classes)?;
        Ok(cloud)
    }

    fn write(&mut self, cloud: &Cloud) -> io::Result<Stored> {
        let file = self.0.get_mut().expect("no reader panics");
        let start = file.seek(SeekFrom::End(0))?;
        let mut checksum = flate2::Crc::new();
        for bytes in [bytemuck::cast_slice(&cloud.positions), &cloud.classes[..]] {
            file.write_all(bytes)?;
            checksum.update(bytes);
        }
        Ok(Stored { start, points: cloud.classes.len(), checksum: checksum.sum() })
    }
}

fn cannot_store() -> String {
    let folder = std::env::temp_dir();
    format!(
        "cannot keep the training points in {}; set TMPDIR to a folder with room",
        folder.display()
    )
}
