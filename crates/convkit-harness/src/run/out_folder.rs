//! The folder of `--out`, in which a new run sets the files of an earlier one aside.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::save::{Staged, cannot_write, staging_prefix};

const LOCK_FILE: &str = ".lock";

pub(super) struct OutFolder {
    pub(super) path: PathBuf,
    /// The names of the files that an earlier run left, until they are set aside.
    earlier: Vec<&'static str>,
    /// The system releases it however the process ends.
    _lock: File,
}

impl OutFolder {
    /// For a run that writes files of these `names`. A bad folder fails now, before any work is lost.
    pub(super) fn open(path: &Path, names: &[&'static str]) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot create the folder {}", path.display()))?;
        tempfile::tempfile_in(path).with_context(|| cannot_write(path))?;
        let lock = lock(path)?;
        for file in names.iter().map(|name| path.join(name)) {
            ensure!(!file.is_dir(), "{}: it is a folder", cannot_write(&file));
        }
        remove_unfinished(path, names).with_context(|| cannot_write(path))?;
        let earlier = names.iter().copied().filter(|name| path.join(name).exists()).collect();
        Ok(Self { path: path.to_owned(), earlier, _lock: lock })
    }

    /// Takes the files that are there as this run's own.
    pub(super) fn continue_earlier_run(&mut self) {
        self.earlier.clear();
    }

    pub(super) fn announce_earlier_run(&self) {
        if !self.earlier.is_empty() {
            println!(
                "{} holds {} of an earlier run; they move to {} when this run first saves",
                self.path.display(),
                self.earlier.join(", "),
                self.unused_folder().display()
            );
        }
    }

    /// Moves the files into place in their order, and none unless all could be written.
    pub(super) fn save(&mut self, files: &[(&str, &[u8])]) -> Result<()> {
        let stage =
            |&(name, bytes): &(&str, &[u8])| Staged::from_bytes(&self.path.join(name), bytes);
        let staged = files.iter().map(stage).collect::<Result<Vec<_>>>()?;
        self.set_earlier_run_aside()?;
        staged.into_iter().try_for_each(Staged::move_into_place)
    }

    fn set_earlier_run_aside(&mut self) -> Result<()> {
        // The user may have removed some since.
        self.earlier.retain(|name| self.path.join(name).exists());
        if self.earlier.is_empty() {
            return Ok(());
        }
        let aside = self.unused_folder();
        fs::create_dir(&aside).with_context(|| cannot_write(&aside))?;
        for name in self.earlier.drain(..) {
            fs::rename(self.path.join(name), aside.join(name))
                .with_context(|| cannot_write(&aside))?;
        }
        Ok(())
    }

    fn unused_folder(&self) -> PathBuf {
        let mut folders = (1u64..).map(|number| self.path.join(format!("earlier-{number}")));
        folders.find(|folder| !folder.exists()).expect("some number is unused")
    }
}

fn lock(folder: &Path) -> Result<File> {
    let path = folder.join(LOCK_FILE);
    let file = File::create(&path).with_context(|| cannot_write(&path))?;
    // Any other error means a file system without locks, as many clusters have.
    let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    ensure!(!is_taken, "another run is writing to {}; choose another --out", folder.display());
    Ok(file)
}

/// A run that was killed while it saved has left a hidden folder.
fn remove_unfinished(folder: &Path, names: &[&str]) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let found = entry.file_name();
        if names.iter().any(|name| found.to_string_lossy().starts_with(&staging_prefix(name))) {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 2] = ["config", "weights"];

    #[test]
    fn files_are_replaced_together_or_not_at_all() {
        for (blocked, kept) in [("config", "weights"), ("weights", "config")] {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            fs::write(folder.join(kept), "old").unwrap();
            let mut out = OutFolder::open(folder, &NAMES).unwrap();
            fs::create_dir(folder.join(blocked)).unwrap();
            let saved = out.save(&NAMES.map(|name| (name, &b"new"[..])));
            assert!(saved.unwrap_err().to_string().ends_with(blocked));
            assert_eq!(fs::read(folder.join(kept)).unwrap(), b"old");
            assert_eq!(fs::read_dir(folder).unwrap().count(), [kept, blocked, LOCK_FILE].len());
        }
    }

    #[test]
    fn each_earlier_run_keeps_a_folder_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::write(folder.join("notes"), "mine").unwrap();
        for run in ["first", "second", "third"] {
            let mut out = OutFolder::open(folder, &NAMES).unwrap();
            out.save(&[("weights", b"after an epoch")]).unwrap();
            out.save(&[("weights", run.as_bytes())]).unwrap();
        }
        let read = |name| fs::read_to_string(folder.join(name)).unwrap();
        let found = ["earlier-1/weights", "earlier-2/weights", "weights", "notes"].map(read);
        assert_eq!(found, ["first", "second", "third", "mine"]);
    }

    #[test]
    fn one_run_at_a_time_has_the_folder_and_clears_what_a_killed_one_left() {
        let folder = tempfile::tempdir().unwrap();
        let left = folder.path().join(staging_prefix("weights") + "abc");
        fs::create_dir(&left).unwrap();
        let _first = OutFolder::open(folder.path(), &NAMES).unwrap();
        assert!(!left.exists());
        let refusal = OutFolder::open(folder.path(), &NAMES).err().unwrap();
        assert!(refusal.to_string().starts_with("another run is writing"));
    }
}
