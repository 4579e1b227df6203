//! Files of `torch.save`, through pytorch-reader.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::rc::Rc;

use burn::tensor::{BoolStore, DType, TensorData};
use pytorch_reader::{PytorchError, PytorchReader, Tensor};
use zip::ZipArchive;

use super::saved::{Saved, StateDict};
use crate::checkpoint::error::{LoadError, LoadErrorKind};

/// The file's tensors, or those under a top-level key. Keys of nested dictionaries are joined by dots.
pub(super) fn open(path: &Path, key: Option<&str>) -> Result<BTreeMap<String, Tensor>, LoadError> {
    let reader = match key {
        Some(key) => PytorchReader::with_top_level_key(path, key),
        None => PytorchReader::new(path),
    };
    let reader = reader.map_err(|error| match error {
        PytorchError::Io(error) if error.raw_os_error().is_some() => LoadError::io(error),
        error => LoadError::unreadable(error),
    })?;
    let has_checksums = reader.metadata().is_modern_format();
    let tensors: BTreeMap<String, Tensor> = reader.into_tensors().into_iter().collect();
    if has_checksums && let Err(damage) = verify_checksums(path) {
        // An archive's entries are numbered, so only reading the tensors can name the damaged one.
        let faults = tensors.iter().filter_map(|(name, it)| Some(read(it).err()?.of_tensor(name)));
        LoadError::check(faults.collect())?;
        return Err(LoadError::unreadable(damage));
    }
    Ok(tensors)
}

/// pytorch-reader verifies no checksum for a tensor that is a slice of its storage.
fn verify_checksums(path: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // PyTorch writes 0 when it is told to compute no checksums.
        if entry.crc32() != 0 {
            io::copy(&mut entry, &mut io::sink()).map_err(|error| {
                io::Error::other(format!("entry {index} of its archive is damaged: {error}"))
            })?;
        }
    }
    Ok(())
}

pub(super) fn state_dict(tensors: BTreeMap<String, Tensor>) -> StateDict {
    tensors.into_iter().map(|(name, tensor)| (name, saved(tensor))).collect()
}

pub(super) fn saved(tensor: Tensor) -> Saved {
    Saved { shape: tensor.shape().to_vec(), read: Rc::new(move || read(&tensor)) }
}

fn read(tensor: &Tensor) -> Result<TensorData, LoadErrorKind> {
    let bytes = tensor.read().map_err(LoadErrorKind::unreadable)?;
    Ok(TensorData::from_bytes_vec(bytes, tensor.shape().to_vec(), dtype(tensor)))
}

pub(super) fn dtype(tensor: &Tensor) -> DType {
    use pytorch_reader::DType::*;
    match tensor.dtype() {
        F64 => DType::F64,
        F32 => DType::F32,
        F16 => DType::F16,
        BF16 => DType::BF16,
        I64 => DType::I64,
        I32 => DType::I32,
        I16 => DType::I16,
        I8 => DType::I8,
        U64 => DType::U64,
        U32 => DType::U32,
        U16 => DType::U16,
        U8 => DType::U8,
        Bool => DType::Bool(BoolStore::Native),
    }
}
