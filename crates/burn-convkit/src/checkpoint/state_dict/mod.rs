//! State dicts: tensors by name, from a file or from a store.

mod layout;
mod loader;
mod names;
mod numbering;
mod pytorch_file;
mod pytorch_store;
mod safetensors_file;
mod store;

use std::collections::BTreeMap;
use std::rc::Rc;

use burn::prelude::*;
use burn::tensor::{BoolStore, DType};
use layout::Layout;
pub(super) use layout::Storage;
pub use loader::Loader;
use names::Names;
pub use pytorch_store::PytorchStore;
pub use store::load_weights;

use super::change::{all_or_nothing, assign};
use super::contents::{Contents, Slot};
use super::{LoadError, LoadErrorKind, Origin, values};

type StateDict = BTreeMap<String, Saved>;

/// A tensor that is read only if the module needs it.
#[derive(Clone)]
struct Saved {
    shape: Vec<usize>,
    read: Rc<dyn Fn() -> Result<TensorData, LoadErrorKind>>,
}

/// Adds a renamed tensor. Two of one name are an error only if the module needs that name.
fn insert_renamed(tensors: &mut StateDict, name: String, mut saved: Saved) {
    if tensors.contains_key(&name) {
        saved.read = Rc::new(|| Err(LoadErrorKind::Duplicate));
    }
    tensors.insert(name, saved);
}

/// Reads and checks every tensor, and only then changes the module.
fn load<B: Backend, M: Module<B>>(
    module: &mut M,
    wanted: &Contents,
    saved: &StateDict,
    origin: Origin,
) -> Result<(), LoadError> {
    let names = Names::new(wanted, saved, origin);
    let mut values = BTreeMap::new();
    let mut problems = Vec::new();
    for slot in &wanted.slots {
        let found = names.find(&slot.place).ok_or(LoadErrorKind::Missing);
        match found.and_then(|name| read(&saved[&name], slot, origin)) {
            Ok(data) => drop(values.insert(slot.place.name(), data)),
            Err(kind) => problems.push(kind.of_tensor(&names.in_module(&slot.place))),
        }
    }
    let leftovers = names.leftovers();
    problems.extend(leftovers.iter().map(|name| LoadErrorKind::Unexpected.of_tensor(name)));
    LoadError::check(problems)?;
    all_or_nothing(module, |module| Ok(assign(module, wanted, values)))
}

/// The tensor as Burn would have saved it.
fn read(saved: &Saved, slot: &Slot, origin: Origin) -> Result<TensorData, LoadErrorKind> {
    let layout = Layout::of(slot, origin);
    layout.check(&saved.shape)?;
    let mut data = (saved.read)()?;
    // A store's data need not be what it announced.
    layout.check(data.shape.as_slice())?;
    match (data.dtype, slot.dtype) {
        // burn-store saves the booleans of a GPU as the integers that hold them.
        (DType::U8, DType::Bool(BoolStore::U8)) | (DType::U32, DType::Bool(BoolStore::U32))
            if origin == Origin::Burn =>
        {
            data.dtype = slot.dtype;
        }
        // Packed values are Burn's own, and cannot be reordered.
        (DType::QFloat(_), needed) if origin != Origin::Burn => {
            return Err(LoadErrorKind::WrongType { saved: data.dtype, needed });
        }
        _ => {}
    }
    values::check(data.as_bytes(), data.shape.as_slice(), data.dtype, slot.dtype)?;
    if let DType::Bool(_) = data.dtype {
        data = booleans(&data);
    }
    Ok(layout.rearrange(data, &slot.shape))
}

/// A file may hold any byte where Rust allows only 0 and 1.
fn booleans(data: &TensorData) -> TensorData {
    let entries = data.as_bytes().chunks_exact(data.dtype.size());
    let values: Vec<bool> = entries.map(|entry| entry.iter().any(|&byte| byte != 0)).collect();
    TensorData::new(values, data.shape.clone())
}
