/// Shapes or options that an operator cannot work with.
///
/// The message names the operator, the axis, what was given and what would fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{operator}: {problem}")]
pub struct ShapeError {
    operator: &'static str,
    problem: String,
}

impl ShapeError {
    pub(crate) fn new(operator: &'static str, problem: impl Into<String>) -> Self {
        let problem = problem.into();
        Self { operator, problem }
    }
}

/// Returns the formatted problem as an error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($problem:tt)+) => {
        if !$condition {
            return Err(format!($($problem)+));
        }
    };
}
pub(crate) use require;
