//! Scans for the tests of several processes.

use std::fs;

use ndarray::Array3;
use nifti::writer::WriterOptions;
use tempfile::TempDir;

/// Five scans to train on, so that the last batch of two leaves one process without work.
pub fn dataset() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for kind in ["images", "labels"] {
        fs::create_dir(folder.path().join(kind)).unwrap();
        for scan in 0..7 {
            let volume = Array3::from_shape_fn([6 + scan, 8, 8], |(x, y, z)| {
                u8::from(x > scan && y + z < 9)
            });
            WriterOptions::new(folder.path().join(format!("{kind}/{scan}.nii")))
                .write_nifti(&volume)
                .unwrap();
        }
    }
    folder
}
