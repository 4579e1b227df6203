//! Classifies the points of one file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn_convkit::ConvkitBackend;
use convkit_harness::{Job, is_same_file, require_writable, save_with};

use crate::classify::{BLOCK_VOXELS, classify};
use crate::las_file::{LasFile, has_extension, is_las_or_laz};
use crate::model::{UNet, UNetConfig};
use crate::tile::{Frame, Tile};
use crate::units::{Length, Units};

#[derive(clap::Args)]
pub struct Predict {
    /// The folder that training wrote with --out.
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// Voxels that the network sees at once. Fewer need less memory, and give the same classes.
    #[arg(long, value_name = "VOXELS", default_value_t = BLOCK_VOXELS)]
    block: usize,
    /// A LAS or LAZ file, classified or not.
    points: PathBuf,
    /// The .las or .laz file to write them to, with their new classes.
    classified: PathBuf,
}

impl Job for Predict {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let target = self.classified.display();
        ensure!(is_las_or_laz(&self.classified), "{target} must end in .las or .laz");
        ensure!(
            !is_same_file(&self.classified, &self.points),
            "the result would overwrite its source {target}"
        );
        require_writable(&self.classified)?;
        let (net, config) = UNet::<B>::load(&self.model, device)?;
        let file = LasFile::open(&self.points)?;
        file.require_room_for(&config.classes)?;

        let units = self.units_of(&file, &config);
        let config = config.in_unit(units.horizontal().in_metres());
        let frame = Frame {
            units,
            voxel_size: config.voxel_size,
            origin_share: config.origin_share(),
            ground_square_metres: config.ground_square_metres,
        };
        let tile = Tile::read(&file, frame).with_context(|| format!("cannot use {}", file.name))?;
        let classes: Vec<Option<u8>> = match tile {
            Some(tile) => {
                tile.omissions().inspect(|omissions| println!("{}: {omissions}", file.name));
                let by_voxel = classify(&net, &config, &tile, self.block, device)?;
                tile.in_file_order(&tile.grid.by_point(&by_voxel)).collect()
            }
            None => {
                eprintln!("warning: {} has no points to classify", file.name);
                Vec::new()
            }
        };

        let replacing = if self.classified.exists() { ", in place of an older file" } else { "" };
        let compressed = has_extension(&self.classified, "laz");
        save_with(&self.classified, |out| file.write(out, classes, compressed))?;
        println!("wrote {target}{replacing}");
        Ok(())
    }
}

impl Predict {
    /// Those that the file states, or else the model's. Says so where feet make that matter.
    fn units_of(&self, file: &LasFile, config: &UNetConfig) -> Units {
        let own = Units::of(file);
        let Some(metres) = config.metres_per_unit else {
            if own.horizontal() == Length::Foot {
                eprintln!(
                    "warning: {} does not record a unit, so it is taken to be trained in feet, as {} is",
                    self.model.display(),
                    file.name
                );
            }
            return own;
        };
        let trained = if metres == Length::Foot.in_metres() { Length::Foot } else { Length::Metre };
        if !own.are_stated() && trained == Length::Foot {
            eprintln!(
                "warning: {} states no unit, so it is taken to be in feet, as the model is",
                file.name
            );
        }
        own.or(Units::in_all_axes(trained))
    }
}
