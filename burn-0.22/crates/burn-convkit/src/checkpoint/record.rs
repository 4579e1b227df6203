//! Burn's records: burnpack, from a file or from memory, and the named MessagePack of Burn 0.21.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use burn::module::{ModuleMapper, Param, ParamId, ParameterValue};
use burn::prelude::*;
use burn::store::ModuleRecord;
use burn::tensor::quantization::quantized_data_len;
use burn::tensor::{Bytes, DType};
use burn_pack::{MAGIC_NUMBER, Reader};

use super::change::{all_or_nothing, assign};
use super::contents::Contents;
use super::error::{LoadError, LoadErrorKind};
use super::fit::{check_all, check_origin};
use super::listing::{Listed, ListedShape, Listing, list};
use super::origin::Origin;
use super::place::Place;

pub(super) const UNKNOWN_FORMAT: &str = "it is not burnpack, safetensors, a file of torch.save or \
    a named MessagePack record; on Burn 0.21, save what its other recorders read as one of those";

pub(super) fn load_file<M: Module>(
    module: &mut M,
    path: &Path,
    origin: Origin,
) -> Result<(), LoadError> {
    check_origin(origin)?;
    let bytes = std::fs::read(path).map_err(LoadError::io)?;
    let wanted = Contents::of(module);
    if bytes.starts_with(&MAGIC_NUMBER.to_le_bytes()) {
        return load_packed(module, &unpack(Bytes::from_bytes_vec(bytes))?, &wanted);
    }
    load_listed(module, &list(&bytes)?, &wanted, BTreeMap::new())
}

/// Loads a record, whatever its own settings allow. Tensors take the types that the module has.
///
/// # Errors
///
/// If a tensor is missing or has another shape, or a layer has no place for a bias or another
/// parameter that was saved for it. The module then stays as it was.
pub fn load_record<M: Module>(module: &mut M, record: ModuleRecord) -> Result<(), LoadError> {
    // Only a reader of burnpack can list a record.
    let mut tensors = unpack(record.into_bytes().map_err(LoadError::unreadable)?)?;
    let wanted = Contents::of(module);
    // A layer that only the record has is left out, so that a backbone loads from a whole network.
    let places: BTreeSet<String> = wanted.places.iter().map(Place::name).collect();
    let slots = wanted.by_name();
    // An adapter, such as LoRA's, is saved under the parameter that it changes.
    let is_adapter =
        |name: &str| name.match_indices('.').any(|(at, _)| slots.contains_key(&name[..at]));
    tensors
        .retain(|Packed { name, .. }| name.is_empty() || places.contains(name) || is_adapter(name));
    load_packed(module, &tensors, &wanted)
}

/// One tensor of a burnpack record.
struct Packed {
    name: String,
    id: Option<ParamId>,
    bytes: Bytes,
    shape: Vec<usize>,
    dtype: DType,
}

impl Packed {
    fn read(tensor: burn_pack::Tensor) -> Result<Self, burn_pack::Error> {
        let (name, dtype, shape, id, bytes) = tensor.into_parts()?;
        Ok(Self { name, id: id.map(ParamId::from), bytes, shape: shape.to_vec(), dtype })
    }

    fn listed(&self) -> Listed<'_> {
        let shape = ListedShape::List(self.shape.clone());
        Listed { bytes: &self.bytes, shape, dtype: self.dtype }
    }
}

fn unpack(bytes: Bytes) -> Result<Vec<Packed>, LoadError> {
    let tensors = Reader::from_bytes(bytes).and_then(Reader::into_tensors);
    let tensors = tensors.and_then(|tensors| tensors.into_iter().map(Packed::read).collect());
    tensors.map_err(|error| LoadError::unreadable(format!("it is cut short or damaged: {error}")))
}

fn load_packed<M: Module>(
    module: &mut M,
    tensors: &[Packed],
    wanted: &Contents,
) -> Result<(), LoadError> {
    let saved = tensors.iter().map(|tensor| (tensor.name.clone(), tensor.listed())).collect();
    let ids = tensors.iter().filter_map(|tensor| Some((tensor.name.clone(), tensor.id?))).collect();
    load_listed(module, &saved, wanted, ids)
}

/// This Burn reads every scheme of Burn 0.21 as one with a single scale in f32. Only the length of a
/// tensor shows that it has others.
fn check_scales(saved: &Listing) -> Result<(), LoadError> {
    let mut problems = Vec::new();
    for (name, tensor) in saved {
        if let DType::QFloat(scheme) = tensor.dtype
            && tensor.bytes.len() != quantized_data_len(&scheme, &tensor.shape().to_vec().into())
        {
            let reason = "it is damaged, or Burn 0.21 quantised it with other scales than one in \
                f32; save it as floats there, and quantise it again";
            problems.push(LoadErrorKind::Unsupported { reason: reason.into() }.of_tensor(name));
        }
    }
    LoadError::check(problems)
}

fn load_listed<M: Module>(
    module: &mut M,
    saved: &Listing,
    wanted: &Contents,
    ids: BTreeMap<String, ParamId>,
) -> Result<(), LoadError> {
    check_all(saved, wanted)?;
    check_scales(saved)?;
    all_or_nothing(module, |module| {
        let values = saved.iter().map(|(name, tensor)| (name.clone(), tensor.to_data())).collect();
        Ok(assign(module, wanted, values).map(&mut Identify { current: Place::default(), ids }))
    })
}

/// Gives parameters their saved ids, which an optimiser's saved state goes by.
struct Identify {
    current: Place,
    ids: BTreeMap<String, ParamId>,
}

impl Identify {
    fn identify<T: ParameterValue>(&self, mut param: Param<T>) -> Param<T> {
        if let Some(&id) = self.ids.get(&self.current.name()) {
            param.id = id;
        }
        param
    }
}

impl ModuleMapper for Identify {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.current.enter(name, container);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.current.exit();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.identify(param)
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        self.identify(param)
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        self.identify(param)
    }
}
