//! Packed weights for callers that have no layer to keep them in.
//!
//! A weight is known by a weak reference to its memory. While one exists, Rust lets nobody write
//! through that `Arc`, nor reuse its address. So the same reference means the same values.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use convkit_geometry::conv::Conv;

use crate::context::Context;
use crate::effects::Effect;
use crate::plan::{Element, Packed};

/// Where a dense weight lies.
pub struct WeightMemory {
    /// What owns its values. They must change only through `Arc::get_mut` or `Arc::make_mut`.
    pub owner: Weak<dyn Send + Sync>,
    /// Of its first value.
    pub address: usize,
}

/// A weight's latest call.
struct Latest {
    owner: Weak<dyn Send + Sync>,
    call: Call,
    packed: Arc<dyn Any + Send + Sync>,
}

/// The operator, the threads, and whether its input is in a half type.
type Call = (Conv, usize, bool);

/// By the weight's address.
fn latest_calls() -> MutexGuard<'static, BTreeMap<usize, Latest>> {
    static LATEST: Mutex<BTreeMap<usize, Latest>> = Mutex::new(BTreeMap::new());
    LATEST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The place for a weight's packed copy, if its latest call was the same as this one. A weight that
/// changes after every call, or whose input does in size, is therefore never packed.
///
/// Any other call frees the copies of the weights that have since been dropped or changed.
pub fn kept_weight<T: Element>(
    weight: WeightMemory,
    conv: &Conv,
    context: &Context,
) -> Option<Arc<OnceLock<Packed<T>>>> {
    let mut calls = latest_calls();
    if !Effect::PackedWeights.is_on() {
        calls.clear();
        return None;
    }
    let WeightMemory { owner, address } = weight;
    let call = (*conv, context.threads, context.has_half_types);
    if let Some(latest) = calls.get(&address)
        && latest.owner.ptr_eq(&owner)
        && latest.call == call
    {
        return latest.packed.clone().downcast().ok();
    }
    calls.retain(|_, latest| latest.owner.strong_count() > 0);
    calls.insert(address, Latest { owner, call, packed: Arc::new(OnceLock::<Packed<T>>::new()) });
    None
}

/// Frees every packed copy.
pub(crate) fn release_kept_weights() {
    latest_calls().clear();
}
