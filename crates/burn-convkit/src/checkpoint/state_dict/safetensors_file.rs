//! Safetensors files, read one tensor at a time.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::{BoolStore, DType};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::saved::{Saved, StateDict};
use crate::checkpoint::error::{LoadError, LoadErrorKind};

/// The bytes that give the header's length.
const PREFIX_LEN: u64 = 8;

pub(super) fn open(path: &Path) -> Result<StateDict, LoadError> {
    let file = Rc::new(File::open(path).map_err(LoadError::io)?);
    let file_len = file.metadata().map_err(LoadError::io)?.len();
    let (header, data_start) = read_header(&file, file_len)?;
    check_length(&header, file_len - data_start)?;

    let mut tensors = StateDict::new();
    for (name, info) in header.tensors() {
        let shape = info.shape.clone();
        let file = file.clone();
        let info = info.clone();
        tensors
            .insert(name, Saved { shape, read: Rc::new(move || read(&file, data_start, &info)) });
    }
    Ok(tensors)
}

/// The header and where it ends. Parsing it checks each tensor's extent against its shape.
fn read_header(mut file: &File, file_len: u64) -> Result<(Metadata, u64), LoadError> {
    let cut = || LoadError::unreadable("it is cut short or damaged in its header");
    let mut prefix = [0; PREFIX_LEN as usize];
    file.read_exact(&mut prefix).map_err(|_| cut())?;
    let header_len = u64::from_le_bytes(prefix);
    let end = header_len.checked_add(PREFIX_LEN).filter(|&end| end <= file_len).ok_or_else(cut)?;
    let header = serde_json::from_reader(BufReader::new(file.take(header_len)))
        .map_err(|error| LoadError::unreadable(format!("its header is damaged: {error}")))?;
    Ok((header, end))
}

fn check_length(header: &Metadata, data_len: u64) -> Result<(), LoadError> {
    let is_cut = |info: &TensorInfo| info.data_offsets.1 as u64 > data_len;
    let mut names = header.offset_keys().into_iter();
    if let Some(name) = names.find(|name| header.info(name).is_some_and(is_cut)) {
        let cut = LoadErrorKind::unreadable("the file is cut short in it");
        return Err(cut.of_tensor(&name).into_error());
    }
    match data_len - header.data_len() as u64 {
        0 => Ok(()),
        extra => Err(LoadError::unreadable(format!("{extra} bytes follow its last tensor"))),
    }
}

fn read(file: &File, data_start: u64, info: &TensorInfo) -> Result<TensorData, LoadErrorKind> {
    let dtype = dtype(info.dtype).ok_or_else(|| LoadErrorKind::Unsupported {
        reason: format!("Burn has no type {}", info.dtype),
    })?;
    let (start, end) = info.data_offsets;
    let bytes = read_at(file, data_start + start as u64, end - start)
        .map_err(|error| LoadErrorKind::io(&error))?;
    Ok(TensorData::from_bytes_vec(bytes, info.shape.clone(), dtype))
}

fn read_at(mut file: &File, start: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn dtype(saved: Dtype) -> Option<DType> {
    Some(match saved {
        Dtype::F64 => DType::F64,
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::I64 => DType::I64,
        Dtype::I32 => DType::I32,
        Dtype::I16 => DType::I16,
        Dtype::I8 => DType::I8,
        Dtype::U64 => DType::U64,
        Dtype::U32 => DType::U32,
        Dtype::U16 => DType::U16,
        Dtype::U8 => DType::U8,
        Dtype::BOOL => DType::Bool(BoolStore::Native),
        _ => return None,
    })
}
