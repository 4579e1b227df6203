//! What a layer keeps from one call to the next.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type Entry = Arc<dyn Any + Send + Sync>;

/// A place for a backend's plan and packed weights. The backend checks that they still apply.
#[derive(Default)]
pub struct Memo(Mutex<Option<Entry>>);

#[cfg_attr(not(any(feature = "ndarray", feature = "flex")), expect(dead_code))]
impl Memo {
    /// What it holds, if that is a `T`.
    pub(super) fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.entry().clone()?.downcast().ok()
    }

    pub(super) fn set(&self, entry: Option<Entry>) {
        *self.entry() = entry;
    }

    fn entry(&self) -> MutexGuard<'_, Option<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The two share what was kept so far, and then go their own ways.
impl Clone for Memo {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.entry().clone()))
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
