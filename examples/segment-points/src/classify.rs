//! Classifies a tile of any size, a block at a time.

use anyhow::Result;
use burn_convkit::ConvkitBackend;
use convkit_harness::progress_bar;

use crate::blocks::blocks;
use crate::model::{UNet, UNetConfig};
use crate::tile::Tile;
use crate::voxelised::Voxelised;

/// Voxels that the network sees at once, which take about half a gigabyte.
pub const BLOCK_VOXELS: usize = 500_000;

/// The LAS code for each voxel of the tile's grid.
///
/// A block's margin is wider than the network sees, so these are the classes of the undivided tile.
pub fn classify<B: ConvkitBackend>(
    net: &UNet<B>,
    config: &UNetConfig,
    Tile { cloud, grid, .. }: &Tile,
    most_voxels: usize,
    device: &B::Device,
) -> Result<Vec<u8>> {
    let blocks = blocks(&grid.cells, most_voxels, true);
    let bar = progress_bar(blocks.len(), "blocks");
    let mut classes = vec![0; grid.voxel_count()];
    for block in bar.wrap_iter(blocks.iter()) {
        let first_points: Vec<u32> = block.voxels().map(|voxel| grid.points_of(voxel)[0]).collect();
        let seen = Voxelised::new(&cloud.select(&first_points), config)?;
        let logits = net.forward(&seen.tensor(seen.voxels.sites().clone(), device)?)?;
        let winners: Vec<u32> = logits.argmax(1).into_data().iter().collect();
        for (voxel, row) in block.core_voxels().zip(seen.voxels.point_rows()) {
            classes[voxel] = config.classes[winners[row] as usize];
        }
    }
    Ok(classes)
}
