//! What can be wrong with the shapes and options of a dense operator.

/// Shapes or options that an operator cannot work with.
///
/// The message names the operator, the axis, what was given and what would fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{operator}: {problem}")]
pub struct ShapeError {
    operator: &'static str,
    problem: Problem,
}

/// The cause of a [`ShapeError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShapeErrorKind {
    /// A tensor or an option has the wrong number of axes.
    Rank,
    /// Two sizes disagree, such as the channels of the input and of the weight.
    Mismatch,
    /// An option is out of range, such as a stride of 0 or groups that do not divide the channels.
    InvalidOption,
    /// The kernel is longer than the padded input, or the padding removes every output.
    NoOutput,
    /// An axis other than the batch is empty.
    EmptyAxis,
    /// A size is past one of the documented limits.
    PastLimit,
    /// A forced algorithm cannot do this layer.
    UnsupportedAlgorithm,
}

impl ShapeError {
    /// The cause.
    #[must_use]
    pub fn kind(&self) -> ShapeErrorKind {
        self.problem.kind
    }

    /// The operator that refused, such as `conv3d`.
    #[must_use]
    pub fn operator(&self) -> &'static str {
        self.operator
    }
}

/// A [`ShapeError`] that does not know its operator yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Problem {
    /// The cause.
    pub kind: ShapeErrorKind,
    /// What was given, and what would fit.
    pub text: String,
}

impl Problem {
    /// As the error of `operator`.
    pub fn of(self, operator: &'static str) -> ShapeError {
        ShapeError { operator, problem: self }
    }
}

/// Returns a [`Problem`] of this kind, with the formatted text, unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:ident, $($text:tt)+) => {
        if !$condition {
            let kind = $crate::error::ShapeErrorKind::$kind;
            return Err($crate::error::Problem { kind, text: format!($($text)+) });
        }
    };
}
pub(crate) use require;
