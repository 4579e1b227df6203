//! Reads and writes LAS and LAZ files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use convkit_harness::{replace_file, visible_files};
use las::point::Classification;

use crate::cloud::Cloud;

/// In order of name. Other files are ignored.
pub fn read_folder(folder: &Path) -> Result<Vec<Cloud>> {
    let mut paths = visible_files(folder)?;
    paths.retain(|path| {
        path.extension().is_some_and(|extension| {
            ["las", "laz"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
    });
    ensure!(
        paths.len() >= 2,
        "{} has {} LAS or LAZ file(s); testing and training need at least 2",
        folder.display(),
        paths.len()
    );
    paths
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot read {}", path.display())))
        .collect()
}

fn read(path: &Path) -> Result<Cloud> {
    let mut reader = las::Reader::from_path(path)?;
    let points = reader.read_all()?.points().collect::<Result<Vec<_>, _>>()?;
    let promised = reader.header().number_of_points();
    ensure!(
        points.len() as u64 == promised,
        "it ends after {} of its {promised} points",
        points.len()
    );
    ensure!(!points.is_empty(), "it has no points");
    let classified =
        points.iter().any(|point| point.classification != Classification::CreatedNeverClassified);
    ensure!(classified, "its points have never been classified");
    Ok(Cloud { header: reader.header().clone(), points })
}

/// `cloud` with these classes, and everything else as it was.
pub fn write(path: &Path, cloud: &Cloud, classes: &[u8]) -> Result<()> {
    replace_file(path, |staged| {
        // The writer adds its own record of how the points are compressed. An index of the old
        // file's chunks would be wrong for the new one.
        let mut header = las::Builder::from(cloud.header.clone());
        for records in [&mut header.vlrs, &mut header.evlrs] {
            records.retain(|record| !["laszip encoded", "copc"].contains(&record.user_id.as_str()));
        }
        let mut writer = las::Writer::from_path(staged, header.into_header()?)?;
        for (point, &class) in cloud.points.iter().zip(classes) {
            writer.write_point(las::Point {
                classification: Classification::new(class)?,
                ..point.clone()
            })?;
        }
        Ok(writer.close()?)
    })
}
