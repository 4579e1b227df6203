//! Segments one scan.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use burn_convkit::ConvkitBackend;
use convkit_harness::{CONFIG_FILE, Job, is_same_file, require_writable};
use ndarray::Axis;

use crate::alignment::{Aligner, AlignmentOptions};
use crate::file_names::{VolumeFiles, further_channels, is_single_file};
use crate::model::{UNet, UNetConfig};
use crate::nifti_file::{Volume, read_intensities, write_labels};
use crate::orientation::Orientation;
use crate::scan::Scan;
use crate::segment::{OVERLAP, segment};
use crate::window::Window;

#[derive(clap::Args)]
pub struct Predict {
    /// The folder that training wrote with --out.
    #[arg(long, value_name = "DIR")]
    model: PathBuf,
    /// How the training scans were stored, for a model folder that does not say. Default: RAS.
    #[arg(long, value_name = "CODE")]
    model_orientation: Option<Orientation>,
    /// Voxels that the network sees at once, as N or X,Y,Z. Default: its training patch, or else 128.
    #[arg(long, value_name = "SIZE")]
    window: Option<Window>,
    /// The share of a window that the next one also covers. More is smoother and slower.
    #[arg(long, value_name = "SHARE", default_value_t = OVERLAP)]
    overlap: f64,
    /// Take the scan at its own voxel size, and not at the model's.
    #[arg(long)]
    no_resampling: bool,
    #[command(flatten)]
    alignment: AlignmentOptions,
    /// A .nii or .nii.gz scan, or either file of a .hdr and .img pair. Of nnU-Net's channels, _0000.
    scan: PathBuf,
    /// The .nii or .nii.gz file to write the labels to.
    labels: PathBuf,
}

impl Job for Predict {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let labels_name = self.labels.display();
        ensure!(is_single_file(&self.labels), "{labels_name} must end in .nii or .nii.gz");
        ensure!(
            (0.0..1.0).contains(&self.overlap),
            "--overlap is {}; it must be from 0 to under 1",
            self.overlap
        );
        require_writable(&self.labels)?;
        let (net, mut config) = UNet::<B>::load(&self.model, device)?;
        config.window = self.window.or(config.window);
        config.spacing = config.spacing.filter(|_| !self.no_resampling);
        let trained = self.trained_orientation(&config)?;
        let mut aligner = Aligner::new(self.alignment);
        let scan = self.read_scan(config.channels, &mut aligner)?;
        let stored = aligner.orientation_of(&scan);
        let spacing = aligner.spacing_of(&scan);
        aligner.print_assumptions(config.spacing.is_some());
        if trained.is_none() && stored.is_some() {
            eprintln!(
                "warning: {} does not record the orientation of its training scans, so RAS is \
                 assumed; state it with --model-orientation",
                self.model.display()
            );
        }
        let trained = trained.unwrap_or(Orientation::RAS);
        let stored = stored.unwrap_or(trained);

        let spacing = spacing.map(|spacing| spacing.turned(stored, trained));
        let turned = Scan::new(stored.turn(scan.values, trained), spacing);
        let labels = segment(&net, &config, turned, self.overlap, device)
            .with_context(|| format!("cannot label {}", self.scan.display()))?;
        let labels = trained.turn(labels.insert_axis(Axis(0)), stored).remove_axis(Axis(0));
        let replacing = if self.labels.exists() { ", in place of an older file" } else { "" };
        write_labels(&self.labels, &labels, &scan.header)?;
        println!("wrote {labels_name}{replacing}");
        Ok(())
    }
}

impl Predict {
    /// Nothing if neither the folder nor the user states it.
    fn trained_orientation(&self, config: &UNetConfig) -> Result<Option<Orientation>> {
        match (config.orientation, self.model_orientation) {
            (Some(recorded), Some(stated)) if recorded != stated => bail!(
                "--model-orientation is {stated}, but {} records {recorded}",
                self.model.join(CONFIG_FILE).display()
            ),
            (recorded, stated) => Ok(recorded.or(stated)),
        }
    }

    fn read_scan(&self, channels: usize, aligner: &mut Aligner) -> Result<Volume> {
        let first = VolumeFiles::at(&self.scan)?;
        self.require_not_overwritten(&first)?;
        let mut scan = read_intensities(&first)?;
        // Only if channels are wanting, since `case_0001` may as well be a scan of its own.
        if scan.channels() < channels {
            let further = further_channels(&self.scan)?;
            further.iter().try_for_each(|files| self.require_not_overwritten(files))?;
            aligner.add_channels(&mut scan, &further)?;
        }
        ensure!(
            scan.channels() == channels,
            "{} has {} volumes, but the network was trained on {channels}",
            self.scan.display(),
            scan.channels()
        );
        Ok(scan)
    }

    fn require_not_overwritten(&self, scan: &VolumeFiles) -> Result<()> {
        ensure!(
            !is_same_file(&self.labels, &scan.path),
            "the labels would overwrite the scan {}",
            scan.path.display()
        );
        Ok(())
    }
}
