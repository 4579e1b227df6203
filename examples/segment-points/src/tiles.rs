//! The test tile and the training tiles, checked before any training.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use convkit_harness::visible_files;
use fastrand::Rng;

use crate::cloud::Cloud;
use crate::las_file::LasFile;
use crate::units::{Length, Units};
use crate::{generated, strays};

const GENERATED_STREETS: usize = 5;
const DEFAULT_VOXEL_METRES: f64 = 0.5;
const NEVER_CLASSIFIED: u8 = 0;
/// Low and high noise. These codes do not say what was hit.
const NOISE_CLASSES: [u8; 2] = [7, 18];
/// Only in formats 0 to 5. Later ones have a flag for overlap, beside the true class.
const OVERLAP_CLASS: u8 = 12;

/// The points of one file that the network sees.
pub struct Tile {
    pub name: String,
    pub cloud: Cloud,
    /// For each point of the cloud, its index in the file.
    indices: Vec<usize>,
    /// Of all three axes of the cloud.
    pub unit: Length,
    pub voxel_size: f64,
}

pub struct Tiles {
    pub test: Tile,
    pub test_file: LasFile,
    pub training: Vec<Tile>,
}

impl Tiles {
    /// The LAS and LAZ files of `folder`, in order of name.
    pub fn read(folder: &Path, voxel_size: Option<f64>) -> Result<Self> {
        let mut paths = visible_files(folder)?;
        paths.retain(|path| is_las_or_laz(path));
        let files = paths
            .iter()
            .map(|path| (path.display().to_string(), fs::read(path).map_err(Into::into)));
        Self::new(&folder.display().to_string(), files, voxel_size)
    }

    pub fn generate(rng: &mut Rng, voxel_size: Option<f64>) -> Result<Self> {
        let street = |number| (format!("generated street {number}"), generated::street(rng));
        Self::new("the generated data", (1..=GENERATED_STREETS).map(street), voxel_size)
    }

    /// From the names and contents of files. The first that has points is the test tile.
    fn new(
        source: &str,
        files: impl Iterator<Item = (String, Result<Vec<u8>>)>,
        voxel_size: Option<f64>,
    ) -> Result<Self> {
        let mut parsed = Vec::new();
        for (name, bytes) in files {
            let file =
                bytes.and_then(LasFile::parse).with_context(|| format!("cannot read {name}"))?;
            parsed.push((name, file));
        }
        let stated = stated_units(&parsed)?;

        let mut tiles = Vec::new();
        let mut test_file = None;
        for (name, file) in parsed {
            let tile = Tile::new(&name, &file, Units::of(&file).or(stated), voxel_size);
            if let Some(tile) = tile.with_context(|| format!("cannot use {name}"))? {
                tiles.push(tile);
                test_file.get_or_insert(file);
            }
        }
        let (Some(test_file), 2..) = (test_file, tiles.len()) else {
            bail!(
                "{source} has {} LAS or LAZ file(s) with points; testing and training need at least 2",
                tiles.len()
            );
        };
        let test = tiles.remove(0);
        Ok(Self { test, test_file, training: tiles })
    }

    /// Those of the training tiles, in order.
    pub fn classes(&self) -> Vec<u8> {
        let all = self.training.iter().flat_map(|tile| &tile.cloud.classes);
        all.copied().collect::<BTreeSet<u8>>().into_iter().collect()
    }

    /// Fails if a prediction might not fit into the test file's points.
    pub fn check_test_file_holds(&self, classes: &[u8]) -> Result<()> {
        let highest = self.test_file.highest_class();
        let too_high: Vec<_> = classes.iter().filter(|&&class| class > highest).collect();
        ensure!(
            too_high.is_empty(),
            "the training files have the classes {too_high:?}, but the test file {} has {}, which holds classes up to {highest}; save it as LAS 1.4 with point format 6 or later",
            self.test.name,
            self.test_file.points.format()
        );
        Ok(())
    }

    /// The test file with a prediction for each point of its cloud. Other points keep their class.
    pub fn predicted_laz(&self, predicted: &[u8]) -> Result<Vec<u8>> {
        let mut classes: Vec<u8> = self.test_file.points.classification().collect();
        for (&index, &class) in self.test.indices.iter().zip(predicted) {
            classes[index] = class;
        }
        self.test_file.to_laz(&classes)
    }
}

impl Tile {
    /// `None` if the file has no point to use. Prints what is left out.
    fn new(
        name: &str,
        file: &LasFile,
        units: Units,
        voxel_size: Option<f64>,
    ) -> Result<Option<Self>> {
        let unit = units.horizontal();
        let voxel_size = voxel_size.unwrap_or(DEFAULT_VOXEL_METRES / unit.in_metres());
        let whole = whole_cloud(file, &units)?;

        let valid = valid_points(file);
        if valid.is_empty() {
            let but =
                if whole.classes.is_empty() { "" } else { " but withheld, noise or overlap ones" };
            println!("skipping {name}: it has no points{but}");
            return Ok(None);
        }
        let positions = whole.select(&valid).positions;
        ensure!(
            !units.are_degrees(&positions),
            "its x and y are degrees of longitude and latitude, and voxels need lengths; reproject it to a system in metres, such as UTM"
        );

        let strays = strays::find(&positions, voxel_size);
        let kept = (0..valid.len()).filter(|point| !strays.contains(point));
        let indices: Vec<usize> = kept.map(|point| valid[point]).collect();
        let cloud = whole.select(&indices);
        ensure!(
            cloud.classes.iter().any(|&class| class != NEVER_CLASSIFIED),
            "its points have never been classified"
        );
        if indices.len() < whole.classes.len() {
            println!(
                "{name}: leaving out {} withheld, noise or overlap point(s) and {} stray one(s)",
                whole.classes.len() - valid.len(),
                strays.len()
            );
        }
        Ok(Some(Self { name: name.to_owned(), cloud, indices, unit, voxel_size }))
    }
}

/// Those of the first file that states any. Files without points to use have no say.
fn stated_units(files: &[(String, LasFile)]) -> Result<Units> {
    let used = files.iter().filter(|(_, file)| !valid_points(file).is_empty());
    let (stated, unstated): (Vec<_>, Vec<_>) =
        used.map(|(name, file)| (name, Units::of(file))).partition(|(_, units)| units.are_stated());
    let Some(&(first, units)) = stated.first() else { return Ok(Units::default()) };
    let unit = units.horizontal().plural();
    for (other, other_units) in &stated {
        ensure!(
            other_units.horizontal() == units.horizontal(),
            "{first} is in {unit} but {other} is in {}; give all files one coordinate system",
            other_units.horizontal().plural()
        );
    }
    for (name, _) in unstated {
        println!("{name} states no unit, so it is taken to be in {unit}, as {first} is");
    }
    Ok(units)
}

fn is_las_or_laz(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["las", "laz"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Every point of the file, with its height in the unit of x and y.
fn whole_cloud(file: &LasFile, units: &Units) -> Result<Cloud> {
    let points = &file.points;
    let scales = points.transforms();
    ensure!(
        [scales.x, scales.y, scales.z].iter().all(|axis| axis.scale != 0.0),
        "a scale in its header is 0"
    );
    let stretch = units.vertical().in_metres() / units.horizontal().in_metres();
    let coordinates = points.x().zip(points.y()).zip(points.z());
    let positions: Vec<_> = coordinates.map(|((x, y), z)| [x, y, z * stretch]).collect();
    ensure!(
        positions.as_flattened().iter().all(|value| value.is_finite()),
        "a scale or an offset in its header is not finite"
    );
    Ok(Cloud { positions, classes: points.classification().collect() })
}

/// The indices of the points that the file itself does not disown.
fn valid_points(file: &LasFile) -> Vec<usize> {
    let is_overlap = |class: u8| class == OVERLAP_CLASS && !file.points.format().is_extended;
    let marks = file.points.classification().zip(file.withheld()).enumerate();
    marks
        .filter(|&(_, (class, withheld))| {
            !withheld && !NOISE_CLASSES.contains(&class) && !is_overlap(class)
        })
        .map(|(index, _)| index)
        .collect()
}
