//! Labelled scans, split for training and testing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use convkit_harness::visible_files;

use crate::model::UNetConfig;
use crate::nifti_file::{read_labels, read_scan, volume_name};
use crate::scan::Labelled;

pub struct Dataset {
    pub train: Vec<Labelled>,
    pub test: Vec<Labelled>,
    pub config: UNetConfig,
}

impl Dataset {
    /// Keeps the last fifth for testing.
    pub fn new(mut train: Vec<Labelled>) -> Result<Self> {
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
        let config = UNetConfig::new(train[0].scan.channels(), usize::from(highest) + 1);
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

    /// Pairs `images/NAME` with `labels/NAME`, in order of name.
    pub fn read(folder: &Path) -> Result<Self> {
        let (image_folder, label_folder) = (folder.join("images"), folder.join("labels"));
        let (images, labels) = (volumes(&image_folder)?, volumes(&label_folder)?);
        let mut examples: Vec<Labelled> = Vec::new();
        for (name, image) in &images {
            let label = labels.get(name).with_context(|| {
                let expected = label_folder.join(image.file_name().unwrap_or_default());
                format!("{} has no labels: {} is missing", image.display(), expected.display())
            })?;
            let example = Labelled { scan: read_scan(image)?.0, labels: read_labels(label)? };
            let (image, label, size, channels) =
                (image.display(), label.display(), example.scan.size(), example.scan.channels());
            ensure!(
                example.labels.shape() == size,
                "{label} is {:?} voxels, but {image} is {size:?}",
                example.labels.shape()
            );
            let usual = examples.first().map_or(channels, |first| first.scan.channels());
            ensure!(
                channels == usual,
                "{image} has {channels} volumes, but the scans before it have {usual}"
            );
            examples.push(example);
        }
        Self::new(examples).with_context(|| format!("cannot train on {}", folder.display()))
    }
}

fn volumes(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let mut volumes = BTreeMap::new();
    for path in visible_files(folder)? {
        if let Some(twin) = volume_name(&path).and_then(|name| volumes.insert(name, path.clone())) {
            bail!("{} and {} have the same name; remove one", twin.display(), path.display());
        }
    }
    Ok(volumes)
}
