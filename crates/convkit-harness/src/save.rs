//! Outputs that are complete and on disk before they replace the old ones.
//!
//! No encoder gets a path. Burn's file recorders and most others write their last bytes when a buffer
//! is dropped, where a full disk goes unnoticed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageFormat};
use tempfile::TempDir;

/// Call it before long work, so that a bad destination does not lose it. The file stays as it is.
pub fn require_writable(path: &Path) -> Result<()> {
    Staged::from_bytes(path, &[]).map(drop)
}

/// Replaces the file at `path`, or fails and leaves it as it was.
pub fn save_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    Staged::from_bytes(path, bytes)?.move_into_place()
}

/// Like [`save_bytes`], for a file that is too large to encode in memory.
pub fn save_with(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<()>,
) -> Result<()> {
    let staged = Staged::new(path, |file| {
        let mut out = BufWriter::new(File::create(file)?);
        write(&mut out)?;
        Ok(out.flush()?)
    });
    staged.with_context(|| cannot_write(path))?.move_into_place()
}

/// The bytes of a PNG file.
pub fn png(image: impl Into<DynamicImage>) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, ImageFormat::Png)?;
    Ok(bytes.into_inner())
}

/// How the name of the hidden folder starts, in which a file of this `name` is written.
pub(crate) fn staging_prefix(name: &str) -> String {
    format!(".unfinished-{name:.32}-")
}

/// A whole file on disk, in a hidden folder beside its destination. Dropping it removes it.
pub(crate) struct Staged {
    file: PathBuf,
    destination: PathBuf,
    hidden_folder: TempDir,
}

impl Staged {
    pub(crate) fn from_bytes(destination: &Path, bytes: &[u8]) -> Result<Self> {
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
        let hidden_folder =
            TempDir::with_prefix_in(staging_prefix(&name.to_string_lossy()), folder)?;
        let file = hidden_folder.path().join(name);
        write(&file)?;
        // Some file systems report a full disk only now.
        File::options().write(true).open(&file)?.sync_all()?;
        Ok(Self { file, destination: destination.to_owned(), hidden_folder })
    }

    pub(crate) fn move_into_place(self) -> Result<()> {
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

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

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
