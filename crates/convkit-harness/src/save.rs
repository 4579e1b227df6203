//! Outputs that are complete and on disk before they replace the old ones.
//!
//! Everything is encoded in memory first. Burn's file recorders and most encoders write their last
//! bytes when a buffer is dropped, where a full disk goes unnoticed.

use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::config::config_to_json;
use burn::prelude::*;
use image::{DynamicImage, ImageFormat};
use tempfile::TempDir;

use crate::weights::{WEIGHTS_FILE, encode};

/// The name of the config in a model's folder.
pub const CONFIG_FILE: &str = "config.json";

/// Call it before a long run, so that a bad output folder does not lose the work.
pub fn create_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot create the folder {}", folder.display()))?;
    tempfile::tempfile_in(folder).map(drop).with_context(|| cannot_write(folder))
}

/// Replaces the file at `path`, or fails and leaves it as it was.
pub fn save_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    Staged::from_bytes(path, bytes)?.move_into_place()
}

/// Like [`save_bytes`], for an image.
pub fn save_png(path: &Path, image: impl Into<DynamicImage>) -> Result<()> {
    let mut png = Cursor::new(Vec::new());
    image.into().write_to(&mut png, ImageFormat::Png).with_context(|| cannot_write(path))?;
    save_bytes(path, png.get_ref())
}

/// Replaces the weights in `folder`, for a model that has no config.
pub fn save_weights<B: Backend>(model: impl Module<B>, folder: &Path) -> Result<()> {
    stage_weights(model, folder)?.move_into_place()
}

/// Replaces the weights and the config in `folder`, and neither unless both could be written.
pub fn save_model<B: Backend>(
    model: impl Module<B>,
    config: &impl Config,
    folder: &Path,
) -> Result<()> {
    let weights = stage_weights(model, folder)?;
    let config = Staged::from_bytes(&folder.join(CONFIG_FILE), config_to_json(config).as_bytes())?;
    // The config goes first, so that whoever sees the weights of a new folder finds it too.
    config.move_into_place()?;
    weights.move_into_place()
}

fn stage_weights<B: Backend>(model: impl Module<B>, folder: &Path) -> Result<Staged> {
    Staged::from_bytes(&folder.join(WEIGHTS_FILE), &encode(model)?)
}

/// A whole file on disk, in a hidden folder beside its destination. Dropping it removes it.
struct Staged {
    file: PathBuf,
    destination: PathBuf,
    hidden_folder: TempDir,
}

impl Staged {
    fn from_bytes(destination: &Path, bytes: &[u8]) -> Result<Self> {
        Self::new(destination, |file| Ok(fs::write(file, bytes)?))
            .with_context(|| cannot_write(destination))
    }

    fn new(destination: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<Self> {
        // The move would fail on it, perhaps after another file of the model had moved.
        ensure!(!destination.is_dir(), "it is a folder");
        let absolute = std::path::absolute(destination)?;
        let (folder, name) =
            absolute.parent().zip(absolute.file_name()).context("not a file name")?;
        fs::create_dir_all(folder)?;
        let hidden_folder = tempfile::tempdir_in(folder)?;
        let file = hidden_folder.path().join(name);
        write(&file)?;
        // Some file systems report a full disk only now.
        File::options().write(true).open(&file)?.sync_all()?;
        Ok(Self { file, destination: destination.to_owned(), hidden_folder })
    }

    fn move_into_place(self) -> Result<()> {
        let folder = self.hidden_folder.path().parent().expect("it was made in a folder");
        fs::rename(&self.file, &self.destination)
            .and_then(|()| sync_folder(folder))
            .with_context(|| cannot_write(&self.destination))
    }
}

/// Puts a rename on disk, where the system has a way to ask for that.
fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    match File::open(folder)?.sync_all() {
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        result => result,
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

// Only on Burn 0.21.
#[cfg(test)]
mod tests {
    use burn::backend::Flex;
    use burn::nn::LinearConfig;
    use burn::record::{FullPrecisionSettings, NamedMpkFileRecorder};

    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("weights");
        save_bytes(&path, b"old").unwrap();
        let failed = Staged::new(&path, |file| {
            fs::write(file, "half")?;
            anyhow::bail!("disk full")
        });
        assert_eq!(failed.err().unwrap().to_string(), "disk full");
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_model_is_replaced_whole_or_not_at_all() {
        let config = LinearConfig::new(2, 3);
        for (blocked, kept) in [(WEIGHTS_FILE, CONFIG_FILE), (CONFIG_FILE, WEIGHTS_FILE)] {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            fs::create_dir(folder.join(blocked)).unwrap();
            fs::write(folder.join(kept), "old").unwrap();
            let saved = save_model(config.init::<Flex>(&Default::default()), &config, folder);
            assert!(saved.unwrap_err().to_string().ends_with(blocked));
            assert_eq!(fs::read(folder.join(kept)).unwrap(), b"old");
            assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
        }
    }

    #[test]
    fn burn_reads_a_saved_model() {
        let folder = tempfile::tempdir().unwrap();
        let device = Default::default();
        let config = LinearConfig::new(2, 3);
        let layer = config.init::<Flex>(&device);
        let weight = layer.weight.val().into_data();
        save_model(layer, &config, folder.path()).unwrap();

        let recorder = NamedMpkFileRecorder::<FullPrecisionSettings>::new();
        let fresh =
            LinearConfig::load(folder.path().join(CONFIG_FILE)).unwrap().init::<Flex>(&device);
        let loaded = fresh.load_file(folder.path().join(WEIGHTS_FILE), &recorder, &device).unwrap();
        assert_eq!(loaded.weight.val().into_data(), weight);
    }
}
