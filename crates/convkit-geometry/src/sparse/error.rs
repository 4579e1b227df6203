//! What can be wrong with the data of a sparse operator.

use crate::error::{Problem, ShapeErrorKind};

/// Coordinates, pairs, windows or row counts that a sparse operator cannot work with.
///
/// Where one row is at fault, the message names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct SparseError {
    kind: SparseErrorKind,
    row: Option<usize>,
    text: String,
}

/// The cause of a [`SparseError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SparseErrorKind {
    /// Two rows are the same site. `Voxels` merges such rows.
    DuplicateSite,
    /// A site or a point is not finite, does not lie on its grid, or leaves the range of `i32`.
    InvalidSite,
    /// Two things disagree, such as the rows of the features and the number of sites.
    Mismatch,
    /// A grid, a window or a size makes no sense by itself.
    InvalidOption,
    /// A size is past one of the documented limits.
    PastLimit,
    /// The device cannot hold a tensor, or cannot compute in its type.
    Device,
}

impl SparseError {
    pub(crate) fn new(kind: SparseErrorKind, row: Option<usize>, text: impl Into<String>) -> Self {
        Self { kind, row, text: text.into() }
    }

    pub(crate) fn from_problem(Problem { kind, text }: Problem) -> Self {
        let is_limit = kind == ShapeErrorKind::PastLimit;
        let kind = if is_limit { SparseErrorKind::PastLimit } else { SparseErrorKind::Mismatch };
        Self::new(kind, None, text)
    }

    /// The cause.
    #[must_use]
    pub fn kind(&self) -> SparseErrorKind {
        self.kind
    }

    /// The row at fault, if there is one. Of two rows at one site it is the later, and points are
    /// numbered through all the clouds in turn.
    #[must_use]
    pub fn row(&self) -> Option<usize> {
        self.row
    }
}

/// Makes an error. It is no method, since users of the type would get that too.
pub fn sparse_error(kind: SparseErrorKind, row: Option<usize>, text: String) -> SparseError {
    SparseError::new(kind, row, text)
}

/// Returns a [`SparseError`] of this kind, perhaps `at` a row, unless the condition holds.
#[macro_export]
macro_rules! require_sparse {
    ($condition:expr, $kind:ident at $row:expr, $($text:tt)+) => {
        $crate::require_sparse!(@ $condition, $kind, Some($row), $($text)+)
    };
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        $crate::require_sparse!(@ $condition, $kind, None, $($text)+)
    };
    (@ $condition:expr, $kind:ident, $row:expr, $($text:tt)+) => {
        if !$condition {
            let kind = $crate::sparse::SparseErrorKind::$kind;
            return Err($crate::sparse::sparse_error(kind, $row, format!($($text)+)));
        }
    };
}
