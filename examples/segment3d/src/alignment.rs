//! Lays labels and further channels onto a scan, and says what had to be assumed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ndarray::{Array4, Axis};

use crate::file_names::VolumeFiles;
use crate::nifti_file::{Volume, read_intensities};
use crate::orientation::Orientation;
use crate::spacing::Spacing;

#[derive(clap::Args, Clone, Copy)]
pub struct AlignmentOptions {
    /// How scans are stored whose header has no usable orientation, such as LAS or LPS.
    #[arg(long, value_name = "CODE")]
    assume_orientation: Option<Orientation>,
    /// Pair labels and channels with their scan voxel by voxel, unless their headers agree on a grid.
    #[arg(long)]
    pair_as_stored: bool,
}

pub struct Aligner {
    options: AlignmentOptions,
    /// Scans whose orientation nobody has stated.
    unoriented: Vec<PathBuf>,
    /// Scans whose header has no usable voxel size.
    without_spacing: Vec<PathBuf>,
    /// Files that were paired as stored, because only they or only their scan had an orientation.
    paired_unchecked: Vec<PathBuf>,
    /// Files with an affine that was passed over, by what is wrong with it.
    faulty: BTreeMap<String, Vec<PathBuf>>,
}

impl Aligner {
    pub fn new(options: AlignmentOptions) -> Self {
        Self {
            options,
            unoriented: Vec::new(),
            without_spacing: Vec::new(),
            paired_unchecked: Vec::new(),
            faulty: BTreeMap::new(),
        }
    }

    /// Nothing if neither the header nor the user states it.
    pub fn orientation_of(&mut self, scan: &Volume) -> Option<Orientation> {
        self.note_fault(scan);
        let stated = scan.grid().map(|grid| grid.orientation());
        let orientation = stated.or(self.options.assume_orientation);
        if orientation.is_none() {
            self.unoriented.push(scan.path.clone());
        }
        orientation
    }

    /// Along the stored axes. Nothing if the header does not state it.
    pub fn spacing_of(&mut self, scan: &Volume) -> Option<Spacing> {
        let spacing = scan.spacing();
        if spacing.is_none() {
            self.without_spacing.push(scan.path.clone());
        }
        spacing
    }

    /// Reads `files` as further channels of `scan`.
    pub fn add_channels(&mut self, scan: &mut Volume, files: &[VolumeFiles]) -> Result<()> {
        for channel in files {
            let values = self.align(read_intensities(channel)?, scan)?;
            scan.values.append(Axis(0), values.view())?;
        }
        Ok(())
    }

    /// The values of `other`, stored as those of `scan` are.
    pub fn align<T: Clone>(&mut self, other: Volume<T>, scan: &Volume) -> Result<Array4<T>> {
        self.note_fault(&other);
        let name = other.path.display().to_string();
        // The option is given for a whole folder, in which other pairs may have true headers.
        if self.options.pair_as_stored && !are_on_one_grid(&other, scan) {
            return of_the_same_size(other.values, &name, scan);
        }
        match (other.grid(), scan.grid(), self.options.assume_orientation) {
            (Some(grid), Some(scan_grid), _) => {
                let target = scan_grid.orientation();
                let turned = grid.orientation().turn(other.values, target);
                let values = of_the_same_size(turned, &name, scan)?;
                grid.turned(target).require_same_place(&scan_grid).with_context(|| {
                    let hint =
                        "if it is stored voxel by voxel as its scan is, pass --pair-as-stored";
                    format!("{name} is not on the grid of {}; {hint}", scan.path.display())
                })?;
                Ok(values)
            }
            (Some(grid), None, Some(assumed)) => {
                of_the_same_size(grid.orientation().turn(other.values, assumed), &name, scan)
            }
            (None, None, _) => of_the_same_size(other.values, &name, scan),
            // A file loses its header when a script saves the bare array, in the order it had.
            (Some(_), None, None) | (None, Some(_), _) => {
                self.paired_unchecked.push(other.path);
                of_the_same_size(other.values, &name, scan)
            }
        }
    }

    /// Prints one line for each kind of assumption, however many files it was made for.
    pub fn print_assumptions(&self, is_resampling: bool) {
        for (fault, paths) in &self.faulty {
            let files = listed(paths).unwrap_or_default();
            eprintln!("warning: passed over an affine in {files}, since {fault}");
        }
        if let Some(files) = listed(&self.unoriented) {
            eprintln!(
                "warning: no orientation in {files}, so the voxels are taken as stored; \
                 state one with --assume-orientation"
            );
        }
        if let Some(files) = listed(&self.without_spacing).filter(|_| is_resampling) {
            eprintln!("warning: no voxel size in {files}, so it is taken to be the model's");
        }
        if let Some(files) = listed(&self.paired_unchecked) {
            eprintln!(
                "warning: paired {files} with the scan voxel by voxel, since only one of the two \
                 has an orientation; confirm that with --pair-as-stored"
            );
        }
    }

    fn note_fault<T>(&mut self, volume: &Volume<T>) {
        if let Some(fault) = volume.affine_fault() {
            self.faulty.entry(fault).or_default().push(volume.path.clone());
        }
    }
}

/// Whether both headers place the same voxels, in whatever order they are stored.
fn are_on_one_grid<T>(other: &Volume<T>, scan: &Volume) -> bool {
    other.grid().zip(scan.grid()).is_some_and(|(grid, scan_grid)| {
        grid.turned(scan_grid.orientation()).require_same_place(&scan_grid).is_ok()
    })
}

fn of_the_same_size<T>(values: Array4<T>, name: &str, scan: &Volume) -> Result<Array4<T>> {
    let size = &values.shape()[1..];
    let wanted = &scan.values.shape()[1..];
    ensure!(size == wanted, "{name} is {size:?} voxels, but {} is {wanted:?}", scan.path.display());
    Ok(values)
}

fn listed(paths: &[PathBuf]) -> Option<String> {
    let first = paths.first()?.display();
    Some(match paths.len() - 1 {
        0 => first.to_string(),
        others => format!("{first} and {others} more"),
    })
}
