//! A labelled scan that is read or generated whenever it is needed, so that none stays in memory.

use anyhow::Result;
use fastrand::Rng;
use ndarray::Axis;

use crate::alignment::Aligner;
use crate::data_folder::Case;
use crate::generated;
use crate::nifti_file::{read_intensities, read_labels};
use crate::orientation::Orientation;
use crate::scan::{Labelled, Scan};

pub enum Source {
    Files(Case),
    Generated(Rng),
}

impl Source {
    /// The scan and its labels in RAS, so that it does not matter how they were stored, and whether
    /// that orientation was known.
    pub fn read(&self, aligner: &mut Aligner) -> Result<(Labelled, bool)> {
        match self {
            Self::Files(case) => read_case(case, aligner),
            Self::Generated(rng) => Ok((generated::volume(&mut rng.clone()), true)),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Files(case) => case.channels[0].path.display().to_string(),
            Self::Generated(_) => "a generated volume".into(),
        }
    }
}

fn read_case(case: &Case, aligner: &mut Aligner) -> Result<(Labelled, bool)> {
    let mut scan = read_intensities(&case.channels[0])?;
    let known = aligner.orientation_of(&scan);
    let stored = known.unwrap_or(Orientation::RAS);
    let spacing = aligner.spacing_of(&scan).map(|spacing| spacing.turned(stored, Orientation::RAS));
    aligner.add_channels(&mut scan, &case.channels[1..])?;
    let labels = aligner.align(read_labels(&case.labels)?, &scan)?;

    let labels = stored.turn(labels, Orientation::RAS).remove_axis(Axis(0));
    let scan = Scan::new(stored.turn(scan.values, Orientation::RAS), spacing);
    Ok((Labelled { scan, labels }, known.is_some()))
}
