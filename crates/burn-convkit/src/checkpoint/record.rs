//! Burn's records, from a named MessagePack file or from memory.

use std::collections::BTreeMap;
use std::path::Path;

use burn::prelude::*;
use burn::record::{DoublePrecisionSettings, Record};

use super::change::{all_or_nothing, assign};
use super::contents::Contents;
use super::error::{LoadError, LoadErrorKind};
use super::fit::{check, check_all, check_origin, check_shape, unexpected};
use super::listing::{Listing, list};
use super::origin::Origin;
use super::values;

pub(super) const UNKNOWN_FORMAT: &str = "it is not safetensors, a file of torch.save or a named \
    MessagePack record; pass what Burn's other recorders read to load_record";

/// A record as serde sees it, in types that round nothing.
type Item<B, M> = <<M as Module<B>>::Record as Record<B>>::Item<DoublePrecisionSettings>;

/// The part of a recorder's file that holds the record.
#[derive(serde::Serialize, serde::Deserialize)]
struct Document<I> {
    item: I,
}

pub(super) fn load_file<B: Backend, M: Module<B>>(
    module: &mut M,
    path: &Path,
    origin: Origin,
) -> Result<(), LoadError> {
    check_origin(origin)?;
    let bytes = std::fs::read(path).map_err(LoadError::io)?;
    let saved = list(&bytes)?;
    let wanted = Contents::of(module);
    check_all(&saved, &wanted)?;
    all_or_nothing(module, |module| {
        let Document { item } = rmp_serde::from_slice(&bytes).map_err(LoadError::unreadable)?;
        load_item(module, item, &saved, &wanted)
    })
}

/// Loads a record that any of Burn's recorders has read. Tensors take the types that the module has.
///
/// # Errors
///
/// If a tensor is missing or has another shape, or a layer has no place for a bias or another
/// parameter that was saved for it. The module then stays as it was.
pub fn load_record<B: Backend, M: Module<B>>(
    module: &mut M,
    record: M::Record,
) -> Result<(), LoadError> {
    // Only serde can list a record.
    let item = record.into_item::<DoublePrecisionSettings>();
    let bytes =
        rmp_serde::to_vec_named(&Document { item: &item }).map_err(LoadError::unreadable)?;
    let saved = list(&bytes)?;
    let wanted = Contents::of(module);

    // A hand-written `Module` may name things otherwise in its record, so what is missing is only
    // known once it is loaded.
    let mut problems = Vec::new();
    for slot in &wanted.slots {
        let name = slot.place.name();
        let fault = saved.get(&name).and_then(|listed| check(listed, slot).err());
        problems.extend(fault.map(|kind| kind.of_tensor(&name)));
    }
    let places = wanted.places.iter().map(|place| place.name());
    problems.extend(unexpected(places.filter(|name| saved.contains_key(name)), &wanted));
    LoadError::check(problems)?;

    all_or_nothing(module, |module| load_item(module, item, &saved, &wanted))
}

/// Burn does the loading, since a record also holds the parameters' ids, which optimisers go by.
fn load_item<B: Backend, M: Module<B>>(
    module: M,
    item: Item<B, M>,
    saved: &Listing,
    wanted: &Contents,
) -> Result<M, LoadError> {
    let device = module.devices().into_iter().next().unwrap_or_default();
    let loaded = module.load_record(M::Record::from_item::<DoublePrecisionSettings>(item, &device));
    let contents = Contents::of(&loaded);
    let found = contents.by_name();

    let mut problems = Vec::new();
    let mut retyped = BTreeMap::new();
    for (name, slot) in wanted.by_name() {
        let Some(found) = found.get(&name) else {
            problems.push(LoadErrorKind::Missing.of_tensor(&name));
            continue;
        };
        problems.extend(check_shape(&found.shape, slot).err().map(|kind| kind.of_tensor(&name)));
        // Burn gives every tensor the backend's default type, which may have rounded it.
        if found.dtype != slot.dtype
            && !values::is_quantized(found.dtype)
            && let Some(listed) = saved.get(&name)
        {
            retyped.insert(name, listed.to_data());
        }
    }
    LoadError::check(problems)?;
    Ok(assign(loaded, wanted, retyped))
}
