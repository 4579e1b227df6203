//! Checks every scan once before training, and decides what the network and the patches are like.

use std::num::NonZeroU8;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use convkit_harness::progress_bar;
use fastrand::Rng;

use crate::alignment::{Aligner, AlignmentOptions};
use crate::data_folder::cases;
use crate::model::UNetConfig;
use crate::orientation::Orientation;
use crate::scan::{Labelled, class_counts};
use crate::source::Source;
use crate::spacing::{Spacing, resampled_size};
use crate::window::Window;

const GENERATED_VOLUMES: usize = 60;
/// Each patch repays some of the time that reading took, but one scan should not fill many steps in a row.
const MOST_DEFAULT_PATCHES: usize = 4;

#[derive(clap::Args)]
pub struct DataOptions {
    /// NIfTI files in images/ and labels/, or imagesTr/ and labelsTr/. The last fifth is for testing.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Voxels of a training patch, as N or X,Y,Z. A smaller scan is taken whole.
    #[arg(long, value_name = "SIZE", default_value = "96")]
    patch: Window,
    /// Patches of each scan in an epoch. Default: as many as fill the median scan, and at most 4.
    #[arg(long, value_name = "N")]
    patches: Option<NonZeroU8>,
    /// The voxel size to resample to, as N or X,Y,Z in RAS. Default: the training scans' median.
    #[arg(long, value_name = "MM")]
    spacing: Option<Spacing>,
    /// Take every scan at its own voxel size.
    #[arg(long, conflicts_with = "spacing")]
    no_resampling: bool,
    #[command(flatten)]
    alignment: AlignmentOptions,
}

pub struct Dataset {
    pub train: Vec<Source>,
    pub test: Vec<Source>,
    pub config: UNetConfig,
    pub patch: Window,
    /// Of each scan in an epoch.
    pub patches: usize,
    /// Of each class, among the voxels of the training scans.
    pub class_shares: Vec<f64>,
    /// Of the training scans and their labels, in order. It is the same on every machine.
    pub checksum: u32,
    alignment: AlignmentOptions,
}

/// What is kept of a scan between two readings.
struct Facts {
    channels: usize,
    size: [usize; 3],
    spacing: Option<Spacing>,
    is_oriented: bool,
    class_counts: [usize; 256],
    checksum: flate2::Crc,
}

impl Dataset {
    /// Reads one scan at a time. Prints its progress and what it had to assume, if `shown`.
    pub fn survey(options: &DataOptions, seed: u64, shown: bool) -> Result<Self> {
        let mut rng = Rng::with_seed(seed);
        let sources: Vec<_> = match &options.data {
            Some(folder) => cases(folder)?.into_iter().map(Source::Files).collect(),
            None => (0..GENERATED_VOLUMES).map(|_| Source::Generated(rng.fork())).collect(),
        };
        let mut aligner = Aligner::new(options.alignment);
        let bar = shown.then(|| progress_bar(sources.len(), "scans checked"));
        let mut facts: Vec<Facts> = Vec::new();
        for source in &sources {
            let (example, is_oriented) = source.read(&mut aligner)?;
            let channels = example.scan.channels();
            let usual = facts.first().map_or(channels, |first| first.channels);
            ensure!(
                channels == usual,
                "{} has {channels} volumes, but the scans before it have {usual}",
                source.name()
            );
            facts.push(Facts::of(&example, is_oriented));
            bar.iter().for_each(|bar| bar.inc(1));
        }
        drop(bar);

        let name =
            options.data.as_ref().map_or("generated volumes".into(), |path| path.to_string_lossy());
        let data = Self::new(options, sources, &facts)
            .with_context(|| format!("cannot train on {name}"))?;
        if shown {
            aligner.print_assumptions(data.config.spacing.is_some());
        }
        Ok(data)
    }

    /// At its own spacing.
    pub fn read(&self, source: &Source) -> Result<Labelled> {
        let (example, _) = source.read(&mut Aligner::new(self.alignment))?;
        let has_known_classes =
            class_counts(&example.labels)[self.config.classes..].iter().all(|&count| count == 0);
        ensure!(
            has_known_classes && example.scan.channels() == self.config.channels,
            "{} or its labels have changed since the run started",
            source.name()
        );
        Ok(example)
    }

    /// Keeps the last fifth for testing.
    fn new(options: &DataOptions, mut sources: Vec<Source>, facts: &[Facts]) -> Result<Self> {
        ensure!(
            facts.len() >= 2,
            "found {} scan(s); training and testing need at least 2",
            facts.len()
        );
        let highest = facts.iter().filter_map(Facts::highest_class).max().unwrap_or(0);
        ensure!(highest > 0, "every label is 0, the background");
        let training = &facts[..facts.len() - facts.len().div_ceil(5)];

        let known: Vec<_> = training.iter().filter_map(|scan| scan.spacing).collect();
        let spacing =
            options.spacing.or(Spacing::median(&known)).filter(|_| !options.no_resampling);
        let mut sizes = Vec::new();
        for (source, scan) in sources.iter().zip(facts) {
            let size = resampled_size(scan.size, scan.spacing, spacing);
            sizes.push(size.with_context(|| format!("cannot resample {}", source.name()))?);
        }
        let usual_patches = patches_to_fill(&sizes[..training.len()], options.patch);

        let config = UNetConfig::new(facts[0].channels, highest + 1)
            .with_orientation(facts.iter().any(|scan| scan.is_oriented).then_some(Orientation::RAS))
            .with_spacing(spacing)
            .with_window(Some(options.patch));
        let mut checksum = flate2::Crc::new();
        training.iter().for_each(|scan| checksum.combine(&scan.checksum));
        Ok(Self {
            test: sources.split_off(training.len()),
            train: sources,
            patch: options.patch,
            patches: options
                .patches
                .map_or(usual_patches.min(MOST_DEFAULT_PATCHES), |count| count.get().into()),
            class_shares: class_shares(training, config.classes),
            config,
            checksum: checksum.sum(),
            alignment: options.alignment,
        })
    }
}

impl Facts {
    fn of(Labelled { scan, labels }: &Labelled, is_oriented: bool) -> Self {
        let mut checksum = flate2::Crc::new();
        let spacing = scan.spacing.map(|spacing| spacing.to_string()).unwrap_or_default();
        checksum.update(format!("{:?} of {spacing}", scan.size()).as_bytes());
        for line in scan.values.lanes(ndarray::Axis(1)) {
            checksum.update(&Vec::from_iter(line.iter().flat_map(|value| value.to_le_bytes())));
        }
        labels.t().rows().into_iter().for_each(|line| checksum.update(&line.to_vec()));
        Self {
            channels: scan.channels(),
            size: scan.size(),
            spacing: scan.spacing,
            is_oriented,
            class_counts: class_counts(labels),
            checksum,
        }
    }

    fn highest_class(&self) -> Option<usize> {
        self.class_counts.iter().rposition(|&count| count > 0)
    }
}

/// How many patches hold as many voxels as the median scan.
fn patches_to_fill(sizes: &[[usize; 3]], patch: Window) -> usize {
    let voxels = |size: [usize; 3]| size.iter().product::<usize>();
    let mut counts: Vec<_> =
        sizes.iter().map(|&size| voxels(size).div_ceil(voxels(patch.within(size)))).collect();
    counts.sort_unstable();
    counts[counts.len() / 2]
}

fn class_shares(scans: &[Facts], classes: usize) -> Vec<f64> {
    let count =
        |class: usize| scans.iter().map(|scan| scan.class_counts[class] as f64).sum::<f64>();
    let total: f64 = (0..classes).map(count).sum();
    (0..classes).map(|class| count(class) / total).collect()
}
