//! Which files make up a volume, and which volumes are channels of one scan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use convkit_harness::visible_files;

/// What a file holds of a volume.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Whole,
    Header,
    Voxels,
}

/// One `.nii` file, or a `.hdr` with its `.img`. Each may be compressed.
#[derive(Clone, PartialEq)]
pub struct VolumeFiles {
    /// The file with the header, by which messages name the volume.
    pub path: PathBuf,
    /// The `.img` of a pair.
    pub voxels: Option<PathBuf>,
}

impl VolumeFiles {
    /// From either file of a pair. A file with an unknown ending is taken for a `.nii`.
    pub fn at(path: &Path) -> Result<Self> {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        let is_half = split(path).is_some_and(|(_, part)| part != Part::Whole);
        let neighbours = if is_half { visible_files(folder_of(path))? } else { Vec::new() };
        Self::among(path, &neighbours)
    }

    pub fn is_pair(&self) -> bool {
        self.voxels.is_some()
    }

    fn among(path: &Path, neighbours: &[PathBuf]) -> Result<Self> {
        let other_half = |name: String, part: Part, ending: &str| {
            let wanted = Some((name.clone(), part));
            let found: Vec<_> = neighbours.iter().filter(|path| split(path) == wanted).collect();
            match found[..] {
                [only] => Ok(only.clone()),
                [] => bail!("{} is half of a pair: {name}.{ending} is missing", path.display()),
                [first, second, ..] => Err(twins(first, second)),
            }
        };
        Ok(match split(path) {
            Some((name, Part::Header)) => {
                Self { path: path.into(), voxels: Some(other_half(name, Part::Voxels, "img")?) }
            }
            Some((name, Part::Voxels)) => {
                Self { path: other_half(name, Part::Header, "hdr")?, voxels: Some(path.into()) }
            }
            _ => Self { path: path.into(), voxels: None },
        })
    }
}

/// By their names without the ending. Other files are passed over.
pub fn volumes_in(folder: &Path) -> Result<BTreeMap<String, VolumeFiles>> {
    volumes_among(&visible_files(folder)?)
}

fn volumes_among(paths: &[PathBuf]) -> Result<BTreeMap<String, VolumeFiles>> {
    let single_files = paths.iter().filter(|path| is_single_file(path));
    let single_names: BTreeSet<_> = single_files.filter_map(|path| Some(split(path)?.0)).collect();
    let mut volumes = BTreeMap::new();
    for path in paths {
        let Some((name, part)) = split(path) else { continue };
        if part != Part::Whole && single_names.contains(&name) {
            warn_of_skipping(path, "a .nii file has the same name");
            continue;
        }
        let files = match VolumeFiles::among(path, paths) {
            // Beside .nii files, it is more likely left over from a conversion than meant as data.
            Err(error) if !single_names.is_empty() => {
                warn_of_skipping(path, &error.to_string());
                continue;
            }
            files => files?,
        };
        // A pair comes by twice, once for each file.
        if let Some(twin) = volumes.insert(name, files.clone()).filter(|twin| *twin != files) {
            return Err(twins(&twin.path, &files.path));
        }
    }
    Ok(volumes)
}

pub fn warn_of_skipping(path: &Path, reason: &str) {
    eprintln!("warning: skipping {}: {reason}", path.display());
}

/// `("case", 1)` for nnU-Net's `case_0001`.
pub fn scan_and_channel(name: &str) -> Option<(&str, usize)> {
    let (scan, digits) = name.rsplit_once('_')?;
    let is_channel = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((scan, digits.parse().ok().filter(|_| is_channel)?))
}

/// `NAME_0001`, `NAME_0002` and so on beside `NAME_0000`. Nothing for a file with another name.
pub fn further_channels(first: &Path) -> Result<Vec<VolumeFiles>> {
    let Some((name, _)) = split(first) else { return Ok(Vec::new()) };
    let Some((scan, 0)) = scan_and_channel(&name) else { return Ok(Vec::new()) };
    let mut paths = visible_files(folder_of(first))?;
    paths.retain(|path| split(path).is_some_and(|(name, _)| name.starts_with(&format!("{scan}_"))));
    let mut volumes = volumes_among(&paths)?;
    Ok((1..).map_while(|channel| volumes.remove(&format!("{scan}_{channel:04}"))).collect())
}

/// Whether the name ends in `.nii` or `.nii.gz`.
pub fn is_single_file(path: &Path) -> bool {
    split(path).is_some_and(|(_, part)| part == Part::Whole)
}

/// The name without its ending, which may be in any case. Nothing for a file of another kind.
fn split(path: &Path) -> Option<(String, Part)> {
    let name = path.file_name()?.to_string_lossy();
    let lower = name.to_ascii_lowercase();
    let (stem, ending) = lower.strip_suffix(".gz").unwrap_or(&lower).rsplit_once('.')?;
    let part = match ending {
        "nii" => Part::Whole,
        "hdr" => Part::Header,
        "img" => Part::Voxels,
        _ => return None,
    };
    Some((name[..stem.len()].to_owned(), part))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn twins(first: &Path, second: &Path) -> anyhow::Error {
    anyhow::anyhow!("{} and {} have the same name; remove one", first.display(), second.display())
}
