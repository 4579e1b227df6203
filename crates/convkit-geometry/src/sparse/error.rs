/// Coordinates, pairs, windows or row counts that a sparse operator cannot work with.
///
/// Where one row is at fault, the message names it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SparseError(String);

impl SparseError {
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self(problem.into())
    }
}

/// Returns the formatted problem as a [`SparseError`] unless the condition holds.
#[macro_export]
macro_rules! require_sparse {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err($crate::internal::sparse_error(format!($($problem)+)));
        }
    };
}
