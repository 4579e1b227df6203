//! The points of one file that the network sees.

use anyhow::{Context, Result, ensure};

use crate::cloud::Cloud;
use crate::las_file::LasFile;
use crate::units::Units;
use crate::voxel_grid::VoxelGrid;
use crate::{ground, strays};

/// Low and high noise. These codes do not say what was hit.
const NOISE_CLASSES: [u8; 2] = [7, 18];
/// Only in formats 0 to 5. Later ones have a flag for overlap, beside the true class.
const OVERLAP_CLASS: u8 = 12;

pub struct Tile {
    /// Measured from the origin of the voxels, with all three axes in the unit of x and y.
    pub cloud: Cloud,
    pub grid: VoxelGrid,
    /// For each point of the file, whether the cloud has it.
    pub is_used: Vec<bool>,
    strays: usize,
}

/// How a file's points become voxels.
#[derive(Clone, Copy)]
pub struct Frame {
    pub units: Units,
    /// In the unit of x and y.
    pub voxel_size: f64,
    /// The voxels start where this share of the points lies below, on each axis.
    pub origin_share: f64,
    /// The side of the squares in which heights follow the ground, if they do.
    pub ground_square_metres: Option<f64>,
}

impl Tile {
    /// Nothing if the file has no point to use.
    pub fn read(file: &LasFile, frame: Frame) -> Result<Option<Self>> {
        let (mut cloud, mut is_used) = valid_points(file, &frame.units)?;
        if cloud.classes.is_empty() {
            return Ok(None);
        }
        ensure!(
            !frame.units.are_degrees(&cloud.positions),
            "its x and y are degrees of longitude and latitude, and voxels need lengths; reproject it to a system in metres, such as UTM"
        );

        let strays = strays::find(&cloud.positions, frame.voxel_size);
        let is_kept = || (0..).map(|point| !strays.contains(&point));
        retain(&mut cloud.positions, is_kept());
        retain(&mut cloud.classes, is_kept());
        is_used
            .iter_mut()
            .filter(|is_valid| **is_valid)
            .zip(is_kept())
            .for_each(|(is_used, is_kept)| *is_used = is_kept);

        let mut cloud = cloud.measured_from_quantile(frame.origin_share);
        if let Some(metres) = frame.ground_square_metres {
            let side = metres / frame.units.horizontal().in_metres();
            ground::flatten(&mut cloud.positions, side, frame.origin_share);
        }
        let grid = VoxelGrid::new(&cloud.positions, frame.voxel_size)
            .context("cannot divide it into voxels")?;
        Ok(Some(Self { cloud, grid, is_used, strays: strays.len() }))
    }

    /// A line about the points that are left out, if there are any.
    pub fn omissions(&self) -> Option<String> {
        let left_out = self.is_used.len() - self.cloud.classes.len();
        let invalid = left_out - self.strays;
        (left_out > 0).then(|| {
            format!(
                "leaving out {invalid} withheld, noise or overlap point(s) and {} stray one(s)",
                self.strays
            )
        })
    }

    /// For each point of the file, its class among those of the cloud. Nothing if it is left out.
    pub fn in_file_order(&self, classes: &[u8]) -> impl Iterator<Item = Option<u8>> {
        let mut classes = classes.iter().copied();
        self.is_used.iter().map(move |&is_used| if is_used { classes.next() } else { None })
    }
}

/// The points that the file itself does not disown, and for each of its points whether it is one.
fn valid_points(file: &LasFile, units: &Units) -> Result<(Cloud, Vec<bool>)> {
    let stretch = units.vertical().in_metres() / units.horizontal().in_metres();
    let is_overlap = |class: u8| class == OVERLAP_CLASS && !file.format.is_extended;
    let mut cloud = Cloud::default();
    let mut is_valid = Vec::new();
    file.for_each_batch(|points| {
        // Growing by doubling would leave up to twice the cloud's size unused.
        let _ = cloud.positions.try_reserve_exact(file.point_count() as usize - is_valid.len());
        let scales = points.transforms();
        ensure!(
            [scales.x, scales.y, scales.z].iter().all(|axis| axis.scale != 0.0),
            "a scale in its header is 0"
        );
        let coordinates = points.x().zip(points.y()).zip(points.z());
        let marks = points.classification().zip(file.withheld(points));
        for (((x, y), z), (class, withheld)) in coordinates.zip(marks) {
            let position = [x, y, z * stretch];
            ensure!(
                position.iter().all(|value| value.is_finite()),
                "a scale or an offset in its header is not finite"
            );
            let valid = !withheld && !NOISE_CLASSES.contains(&class) && !is_overlap(class);
            is_valid.push(valid);
            if valid {
                cloud.positions.push(position);
                cloud.classes.push(class);
            }
        }
        Ok(())
    })?;
    Ok((cloud, is_valid))
}

fn retain<T>(values: &mut Vec<T>, mut is_kept: impl Iterator<Item = bool>) {
    values.retain(|_| is_kept.next() == Some(true));
}
