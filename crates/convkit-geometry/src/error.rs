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
    #[doc(hidden)]
    pub fn new(operator: &'static str, problem: impl Into<String>) -> Self {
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

/// The most elements whose bytes an `isize` can count in every supported type.
const MAX_ELEMENTS: usize = isize::MAX as usize / size_of::<f64>();

/// Refuses a shape whose strides or element count would wrap.
pub(crate) fn require_addressable(name: &str, shape: &[usize]) -> Result<(), String> {
    let elements = (shape.iter()).try_fold(1usize, |count, &len| count.checked_mul(len.max(1)));
    require!(
        elements.is_some_and(|count| count <= MAX_ELEMENTS),
        "the {name} would have shape {shape:?}, more than the limit of {MAX_ELEMENTS} elements"
    );
    Ok(())
}
