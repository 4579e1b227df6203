//! Folders of inputs, and outputs that are never left half written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkFileRecorder};
use image::{DynamicImage, ImageDecoder, ImageReader};

/// The files of `folder` in order of name, without hidden ones such as macOS's `._*`.
pub fn visible_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
    };
    let mut paths =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    paths.retain(|path| {
        !path.is_dir()
            && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}

/// Whatever its extension says, and upright.
pub fn read_image(path: &Path) -> Result<DynamicImage> {
    let read = || -> Result<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        let orientation = decoder.orientation()?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image)
    };
    read().with_context(|| format!("cannot read {} as a PNG or JPEG image", path.display()))
}

/// Call it before a long run, so that a bad output folder does not lose the work.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot create the folder {}", folder.display()))
}

/// Has `write` make a file of the same name elsewhere, and moves it to `path` once it is whole.
pub fn replace_file(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let replace = || -> Result<()> {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).context("not a file name")?;
        fs::create_dir_all(folder)?;
        let staging = tempfile::tempdir_in(folder)?;
        let staged = staging.path().join(name);
        write(&staged)?;
        Ok(fs::rename(staged, &path)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// What [`save_weights`] writes.
pub const WEIGHTS_FILE: &str = "weights.mpk";

/// Replaces the weights in `folder`.
pub fn save_weights<B: Backend>(model: impl Module<B>, folder: &Path) -> Result<()> {
    let recorder = NamedMpkFileRecorder::<FullPrecisionSettings>::new();
    replace_file(&folder.join(WEIGHTS_FILE), |path| Ok(model.save_file(path, &recorder)?))
}

#[test]
fn a_failed_write_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights");
    replace_file(&path, |path| Ok(fs::write(path, "old")?)).unwrap();
    let failed = replace_file(&path, |path| {
        fs::write(path, "half")?;
        anyhow::bail!("disk full")
    });
    assert!(format!("{:#}", failed.unwrap_err()).ends_with("weights: disk full"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
