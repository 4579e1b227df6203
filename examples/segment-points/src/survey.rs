//! The test tile and the blocks of the training tiles, checked one file at a time before any training.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use convkit_harness::{is_same_file, visible_files};
use fastrand::Rng;

use crate::block_store::{BlockStore, Stored};
use crate::generated;
use crate::las_file::{LasFile, is_las_or_laz};
use crate::model::UNetConfig;
use crate::tile::{Frame, Tile};
use crate::units::Units;

const GENERATED_STREETS: usize = 5;
const DEFAULT_VOXEL_METRES: f64 = 0.5;
/// Low enough to lie on the ground, and high enough that false points below it do not matter.
const ORIGIN_QUANTILE: f64 = 0.01;
/// Wider than most buildings, so that a square holds some ground.
const GROUND_SQUARE_METRES: f64 = 64.0;
const NEVER_CLASSIFIED: u8 = 0;

pub struct Survey {
    pub test: Checked,
    pub training_tiles: usize,
    /// Of the training tiles.
    pub blocks: Vec<Stored>,
    pub store: BlockStore,
    pub config: UNetConfig,
}

/// What is kept of a file once it has been read.
pub struct Checked {
    pub file: LasFile,
    pub frame: Frame,
    pub classes: BTreeSet<u8>,
    blocks: Vec<Stored>,
}

pub struct Surveyor {
    /// In the units of the files. Without it, half a metre.
    pub voxel_size: Option<f64>,
    pub block_voxels: usize,
    /// Whether to print what is assumed and left out.
    pub shown: bool,
}

impl Surveyor {
    /// The LAS and LAZ files of `folder` in order of name, but for the run's own `result`.
    pub fn read(&self, folder: &Path, result: Option<PathBuf>) -> Result<Survey> {
        let mut paths = visible_files(folder)?;
        if let Some(result) =
            result.filter(|result| paths.iter().any(|path| is_same_file(path, result)))
        {
            self.say(format!("skipping {}: it is the result of a run", result.display()));
            paths.retain(|path| !is_same_file(path, &result));
        }
        let files = paths.iter().filter(|path| is_las_or_laz(path)).map(|path| LasFile::open(path));
        self.survey(&folder.display().to_string(), files.collect::<Result<_>>()?)
    }

    pub fn generate(&self, rng: &mut Rng) -> Result<Survey> {
        let street = |number| {
            LasFile::in_memory(format!("generated street {number}"), generated::street(rng)?)
        };
        self.survey(
            "the generated data",
            (1..=GENERATED_STREETS).map(street).collect::<Result<_>>()?,
        )
    }

    /// The first file that has points is the test tile.
    fn survey(&self, source: &str, files: Vec<LasFile>) -> Result<Survey> {
        let mut store = BlockStore::new()?;
        let mut training = self.check_all(files, &mut store)?;
        if training.len() < 2 {
            bail!(
                "{source} has {} LAS or LAZ file(s) with points; testing and training need at least 2",
                training.len()
            );
        }
        let test = training.remove(0);
        let classes: BTreeSet<u8> =
            training.iter().flat_map(|tile| &tile.classes).copied().collect();
        let config = UNetConfig::new(classes.into_iter().collect(), test.frame.voxel_size)
            .with_origin_quantile(Some(ORIGIN_QUANTILE))
            .with_ground_square_metres(Some(GROUND_SQUARE_METRES))
            .with_metres_per_unit(Some(test.frame.units.horizontal().in_metres()));
        let blocks = training.iter().flat_map(|tile| &tile.blocks).copied().collect();
        Ok(Survey { test, training_tiles: training.len(), blocks, store, config })
    }

    /// Those that have points, in their order.
    fn check_all(&self, files: Vec<LasFile>, store: &mut BlockStore) -> Result<Vec<Checked>> {
        // Files that state a unit go first, since the others take that of the first with points.
        let mut numbered: Vec<_> = files.into_iter().enumerate().collect();
        numbered.sort_by_key(|(_, file)| !Units::of(file).are_stated());
        let mut checked = BTreeMap::new();
        let mut first_to_state: Option<(String, Units)> = None;
        for (number, file) in numbered {
            let name = file.name.clone();
            let own = Units::of(&file);
            let units = first_to_state.as_ref().map_or(own, |&(_, stated)| own.or(stated));
            // The very first file is the test tile if it has points, so it needs no blocks.
            let store = (number > 0).then_some(&mut *store);
            let tile =
                self.check(file, units, store).with_context(|| format!("cannot use {name}"))?;
            let Some(tile) = tile else { continue };
            checked.insert(number, tile);
            match &first_to_state {
                Some((first, stated)) => self.compare_units(first, *stated, &name, own)?,
                None => first_to_state = own.are_stated().then_some((name, own)),
            }
        }
        Ok(checked.into_values().collect())
    }

    fn compare_units(&self, first: &str, stated: Units, name: &str, own: Units) -> Result<()> {
        let unit = stated.horizontal().plural();
        if !own.are_stated() {
            self.say(format!(
                "{name} states no unit, so it is taken to be in {unit}, as {first} is"
            ));
        }
        ensure!(
            own.or(stated).horizontal() == stated.horizontal(),
            "{first} is in {unit} but {name} is in {}; give all files one coordinate system",
            own.horizontal().plural()
        );
        Ok(())
    }

    /// Nothing if the file has no point to use.
    fn check(
        &self,
        file: LasFile,
        units: Units,
        store: Option<&mut BlockStore>,
    ) -> Result<Option<Checked>> {
        let voxel_size =
            self.voxel_size.unwrap_or(DEFAULT_VOXEL_METRES / units.horizontal().in_metres());
        let frame = Frame {
            units,
            voxel_size,
            origin_share: ORIGIN_QUANTILE,
            ground_square_metres: Some(GROUND_SQUARE_METRES),
        };
        let Some(tile) = Tile::read(&file, frame)? else {
            let but =
                if file.point_count() == 0 { "" } else { " but withheld, noise or overlap ones" };
            self.say(format!("skipping {}: it has no points{but}", file.name));
            return Ok(None);
        };
        let mut classes = BTreeSet::new();
        classes.extend(&tile.cloud.classes);
        ensure!(
            classes.iter().any(|&class| class != NEVER_CLASSIFIED),
            "its points have never been classified"
        );
        if let Some(omissions) = tile.omissions() {
            self.say(format!("{}: {omissions}", file.name));
        }
        let blocks = match store {
            Some(store) => store.add(&tile.cloud, &tile.grid, self.block_voxels)?,
            None => Vec::new(),
        };
        Ok(Some(Checked { file, frame, classes, blocks }))
    }

    fn say(&self, line: String) {
        if self.shown {
            println!("{line}");
        }
    }
}

impl Survey {
    /// Of the training points, in order.
    pub fn checksum(&self) -> u32 {
        let mut checksum = flate2::Crc::new();
        self.blocks.iter().for_each(|block| checksum.update(&block.checksum.to_le_bytes()));
        checksum.sum()
    }

    pub fn announce(&self) {
        let Checked { file, frame, classes, .. } = &self.test;
        let known = &self.config.classes;
        println!(
            "training on {} cloud(s) in {} block(s), with the classes {known:?}",
            self.training_tiles,
            self.blocks.len()
        );
        println!(
            "testing on {}, in voxels of {:.3} {}",
            file.name,
            frame.voxel_size,
            frame.units.horizontal().plural()
        );
        let unseen: BTreeSet<_> = classes.iter().filter(|class| !known.contains(class)).collect();
        if !unseen.is_empty() {
            println!(
                "no training cloud has the test cloud's classes {unseen:?}, so they will score 0"
            );
        }
    }
}
