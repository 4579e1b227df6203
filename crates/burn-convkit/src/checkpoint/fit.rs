//! Whether the tensors of a record fit a module.

use super::contents::{Contents, Slot};
use super::error::{LoadError, LoadErrorKind, LoadProblem};
use super::listing::{Listed, Listing};
use super::origin::Origin;
use super::values;

/// A record has Burn's names and layouts.
pub(super) fn check_origin(origin: Origin) -> Result<(), LoadError> {
    if origin == Origin::Burn {
        return Ok(());
    }
    Err(LoadError::unsupported(format!("a record comes from Burn, not from {origin:?}")))
}

/// The two must have the same tensors.
pub(super) fn check_all(saved: &Listing, wanted: &Contents) -> Result<(), LoadError> {
    let mut problems = Vec::new();
    for slot in &wanted.slots {
        let name = slot.place.name();
        let fits = saved.get(&name).ok_or(LoadErrorKind::Missing).and_then(|it| check(it, slot));
        problems.extend(fits.err().map(|kind| kind.of_tensor(&name)));
    }
    problems.extend(unexpected(saved.keys().cloned(), wanted));
    LoadError::check(problems)
}

pub(super) fn check(saved: &Listed, slot: &Slot) -> Result<(), LoadErrorKind> {
    values::check(saved.bytes, saved.shape(), saved.dtype, slot.dtype)?;
    check_shape(saved.shape(), slot)
}

pub(super) fn check_shape(saved: &[usize], slot: &Slot) -> Result<(), LoadErrorKind> {
    if saved == slot.shape {
        return Ok(());
    }
    Err(LoadErrorKind::WrongShape { saved: saved.to_vec(), needed: slot.shape.clone() })
}

/// A problem for each of the `saved` names that is not one of the module's tensors.
pub(super) fn unexpected(
    saved: impl Iterator<Item = String>,
    wanted: &Contents,
) -> Vec<LoadProblem> {
    let slots = wanted.by_name();
    let surplus = saved.filter(|name| !slots.contains_key(name));
    surplus.map(|name| LoadErrorKind::Unexpected.of_tensor(&name)).collect()
}
