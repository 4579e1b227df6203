//! Segments one scan.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn_convkit::ConvkitBackend;
use convkit_harness::Job;

use crate::model::UNet;
use crate::nifti_file::{read_scan, volume_name, write_labels};

#[derive(clap::Args)]
pub struct Predict {
    /// The folder that training wrote with --out.
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// A .nii or .nii.gz scan.
    scan: PathBuf,
    /// The .nii or .nii.gz file to write the labels to.
    labels: PathBuf,
}

impl Job for Predict {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let (scan_name, labels_name) = (self.scan.display(), self.labels.display());
        ensure!(volume_name(&self.labels).is_some(), "{labels_name} must end in .nii or .nii.gz");
        let (scan, header) = read_scan(&self.scan)?;
        ensure!(
            self.labels.canonicalize().ok() != Some(self.scan.canonicalize()?),
            "the labels would overwrite the scan {scan_name}"
        );
        let (net, config) = UNet::<B>::load(&self.model, device)?;
        let (given, wanted) = (scan.channels(), config.channels);
        ensure!(
            given == wanted,
            "{scan_name} has {given} volumes, but the network was trained on {wanted}"
        );
        write_labels(&self.labels, &scan.segment(&net, device), &header)?;
        println!("wrote {labels_name}");
        Ok(())
    }
}
