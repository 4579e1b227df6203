//! Labelled scans, split for training and testing.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ndarray::Axis;

use crate::alignment::Aligner;
use crate::data_folder::{Case, cases};
use crate::model::UNetConfig;
use crate::nifti_file::{read_intensities, read_labels};
use crate::orientation::Orientation;
use crate::scan::{Labelled, Scan};

pub struct Dataset {
    pub train: Vec<Labelled>,
    pub test: Vec<Labelled>,
    pub config: UNetConfig,
}

impl Dataset {
    /// Keeps the last fifth for testing.
    pub fn new(mut train: Vec<Labelled>, orientation: Option<Orientation>) -> Result<Self> {
        ensure!(
            train.len() >= 2,
            "found {} scan(s); training and testing need at least 2",
            train.len()
        );
        let highest = train
            .iter()
            .flat_map(|example| example.labels.iter().max())
            .max()
            .copied()
            .unwrap_or(0);
        ensure!(highest > 0, "every label is 0, the background");
        let config = UNetConfig::new(train[0].scan.channels(), usize::from(highest) + 1)
            .with_orientation(orientation);
        let test = train.split_off(train.len() - train.len().div_ceil(5));
        Ok(Self { train, test, config })
    }

    /// Of the training labels, in order. It is the same on every machine.
    pub fn checksum(&self) -> u32 {
        let mut checksum = flate2::Crc::new();
        self.train
            .iter()
            .for_each(|example| checksum.update(&Vec::from_iter(example.labels.iter().copied())));
        checksum.sum()
    }

    /// With every scan turned to RAS, so that it does not matter how each was stored.
    pub fn read(folder: &Path, aligner: &mut Aligner) -> Result<Self> {
        let mut examples: Vec<Labelled> = Vec::new();
        let mut any_oriented = false;
        for case in cases(folder)? {
            let (example, stored) = read_case(&case, aligner)?;
            let channels = example.scan.channels();
            let usual = examples.first().map_or(channels, |first| first.scan.channels());
            ensure!(
                channels == usual,
                "{} has {channels} volumes, but the scans before it have {usual}",
                case.channels[0].path.display()
            );
            any_oriented |= stored.is_some();
            examples.push(example);
        }
        Self::new(examples, any_oriented.then_some(Orientation::RAS))
            .with_context(|| format!("cannot train on {}", folder.display()))
    }
}

/// The scan and its labels in RAS, and the orientation that the scan was stored in, if it has one.
fn read_case(case: &Case, aligner: &mut Aligner) -> Result<(Labelled, Option<Orientation>)> {
    let mut scan = read_intensities(&case.channels[0])?;
    let stored = aligner.orientation_of(&scan);
    aligner.add_channels(&mut scan, &case.channels[1..])?;
    let labels = aligner.align(read_labels(&case.labels)?, &scan)?;

    let to_ras = |values| stored.unwrap_or(Orientation::RAS).turn(values, Orientation::RAS);
    let labels = to_ras(labels).remove_axis(Axis(0)).mapv(|class| class as u8);
    Ok((Labelled { scan: Scan::new(to_ras(scan.values)), labels }, stored))
}
