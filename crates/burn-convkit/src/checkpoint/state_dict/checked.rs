//! Gives a module the tensors of a state dict, once all of them are known to fit.

use std::collections::BTreeMap;

use burn::prelude::*;
use burn::tensor::{BoolStore, DType};

use super::layout::Layout;
use super::names::Names;
use super::saved::{Saved, StateDict};
use crate::checkpoint::change::{all_or_nothing, assign};
use crate::checkpoint::contents::{Contents, Slot};
use crate::checkpoint::error::{LoadError, LoadErrorKind};
use crate::checkpoint::origin::Origin;
use crate::checkpoint::values;

/// Reads and checks every tensor, and only then changes the module.
pub(super) fn load<B: Backend, M: Module<B>>(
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
            let shape = data.shape.clone();
            data = TensorData::from_bytes(data.into_bytes(), shape, slot.dtype);
        }
        // Packed values are Burn's own, and cannot be reordered.
        (DType::QFloat(_), needed) if origin != Origin::Burn => {
            return Err(LoadErrorKind::WrongType { saved: data.dtype, needed });
        }
        _ => {}
    }
    values::check(data.as_bytes(), data.shape.as_slice(), data.dtype, slot.dtype)?;
    Ok(layout.rearrange(values::with_valid_booleans(data), &slot.shape))
}
