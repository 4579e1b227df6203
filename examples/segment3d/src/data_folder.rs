//! Finds the scans of a data folder, and the labels of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::file_names::{VolumeFiles, scan_and_channel, volumes_in, warn_of_skipping};

/// The folders of scans and of labels: ours, then those of the Decathlon and nnU-Net.
const LAYOUTS: [[&str; 2]; 2] = [["images", "labels"], ["imagesTr", "labelsTr"]];

pub struct Case {
    /// At least one. Each file may itself hold several channels.
    pub channels: Vec<VolumeFiles>,
    pub labels: VolumeFiles,
}

/// In order of name.
pub fn cases(folder: &Path) -> Result<Vec<Case>> {
    let [image_folder, label_folder] = layout(folder)?;
    let labels = volumes_in(&label_folder)?;
    let mut cases: BTreeMap<String, Case> = BTreeMap::new();
    let images = volumes_in(&image_folder)?;
    let has_single_files = images.values().any(|image| !image.is_pair());
    let is_single_file = |name: &str| images.get(name).is_some_and(|image| !image.is_pair());
    // In order of name, so each scan's channels come in their order.
    for (name, image) in &images {
        let path = image.path.display();
        // The whole name goes first, since `case_0001` may as well be a scan of its own.
        let (scan, channel) = match scan_and_channel(name) {
            _ if labels.contains_key(name) => (name.as_str(), 0),
            Some((scan, _)) if image.is_pair() && is_single_file(scan) => {
                warn_of_skipping(&image.path, "a .nii file holds the whole scan");
                continue;
            }
            Some((scan, channel)) if labels.contains_key(scan) => (scan, channel),
            _ if image.is_pair() && has_single_files => {
                warn_of_skipping(&image.path, "it has no labels");
                continue;
            }
            numbered => {
                let expected = label_folder.join(image.path.file_name().unwrap_or_default());
                let other = numbered.map(|(scan, _)| format!(", and so are labels named {scan}"));
                let other = other.unwrap_or_default();
                bail!("{path} has no labels: {} is missing{other}", expected.display())
            }
        };
        let case = cases
            .entry(scan.to_owned())
            .or_insert_with(|| Case { channels: Vec::new(), labels: labels[scan].clone() });
        let next = case.channels.len();
        ensure!(channel <= next, "{path} is channel {channel}, but {scan}_{next:04} is missing");
        ensure!(
            channel == next,
            "{} and {path} are both the first channel of {scan}; remove one",
            case.channels[0].path.display()
        );
        case.channels.push(image.clone());
    }
    Ok(cases.into_values().collect())
}

fn layout(folder: &Path) -> Result<[PathBuf; 2]> {
    folder.read_dir().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let mut layouts = LAYOUTS.into_iter().map(|names| names.map(|name| folder.join(name)));
    layouts.find(|[images, _]| images.is_dir()).with_context(|| {
        format!("{} needs images/ and labels/, or imagesTr/ and labelsTr/", folder.display())
    })
}
