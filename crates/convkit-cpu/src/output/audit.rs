//! Follows each element of a result, for tests. Without the `testing` feature it is no code at all.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::context::Context;

const FREE: u8 = 0;
const CLAIMED: u8 = 1;
const WRITTEN: u8 = 2;

/// The state of each element, or nothing if the context asks for no audit.
pub(super) struct Audit(Vec<AtomicU8>);

impl Audit {
    pub(super) fn new(_context: &Context, _len: usize) -> Self {
        #[cfg(feature = "testing")]
        if _context.audit {
            return Self((0.._len).map(|_| AtomicU8::new(FREE)).collect());
        }
        Self(Vec::new())
    }

    #[inline(always)]
    pub(super) fn is_on(&self) -> bool {
        cfg!(feature = "testing") && !self.0.is_empty()
    }

    pub(super) fn claim(&self, elements: Range<usize>) {
        self.advance(elements, FREE, "is handed to two tasks");
    }

    pub(super) fn write(&self, elements: Range<usize>) {
        self.advance(elements, CLAIMED, "is written twice");
    }

    pub(super) fn finish(&self) {
        self.advance(0..self.0.len(), WRITTEN, "is never written");
    }

    #[inline(never)]
    fn advance(&self, elements: Range<usize>, expected: u8, fault: &str) {
        for element in elements {
            let state = self.0[element].fetch_add(1, Ordering::Relaxed);
            assert!(state == expected, "element {element} of a result {fault}");
        }
    }
}
