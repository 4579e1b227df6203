//! What a load can find wrong.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use burn::tensor::DType;

/// A checkpoint that cannot be read, or that does not fit the module. It has at least one problem.
///
/// If the file cannot be opened or read at all, its [`source`](Error::source) is the [`io::Error`].
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::checkpoint::{LoadErrorKind, load_record};
/// use burn_convkit::nn::RowConvConfig;
///
/// let layer = |taps| RowConvConfig::new(2, taps).init::<Flex>(&Default::default());
/// let error = load_record(&mut layer(3), layer(5).into_record()).unwrap_err();
/// assert_eq!(error.tensor(), Some("weight"));
/// assert!(matches!(error.kind(), LoadErrorKind::WrongShape { saved, .. } if saved == &[2, 1, 5]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    file: Option<PathBuf>,
    problems: Vec<LoadProblem>,
    source: Option<IoSource>,
}

/// An [`io::Error`] that can be cloned and compared. It never changes, so a panic cannot spoil it.
#[derive(Clone, Debug)]
struct IoSource(Arc<AssertUnwindSafe<io::Error>>);

impl IoSource {
    fn error(&self) -> &io::Error {
        &self.0
    }
}

impl PartialEq for IoSource {
    fn eq(&self, other: &Self) -> bool {
        self.error().kind() == other.error().kind()
    }
}

impl Eq for IoSource {}

/// One thing that is wrong with a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadProblem {
    tensor: Option<String>,
    kind: LoadErrorKind,
}

/// The cause of a [`LoadProblem`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The operating system could not read the file.
    #[non_exhaustive]
    Io {
        /// Such as `NotFound`.
        kind: io::ErrorKind,
        /// In the system's words.
        reason: String,
    },
    /// The file or the tensor is cut short, is damaged, or holds what its reader cannot decode.
    #[non_exhaustive]
    Unreadable {
        /// In the reader's words.
        reason: String,
    },
    /// The format, the tensor's type or an option is not one that can be loaded.
    #[non_exhaustive]
    Unsupported {
        /// Which, and why.
        reason: String,
    },
    /// The module's tensors are saved under a prefix, such as `state_dict` or `module`.
    #[non_exhaustive]
    Nested {
        /// Each prefix that fits equally well.
        prefixes: Vec<String>,
    },
    /// The module has the tensor, and the checkpoint does not.
    Missing,
    /// The checkpoint has the tensor, and the module has no place for it.
    Unexpected,
    /// Several saved tensors were renamed to this name.
    Duplicate,
    /// The tensor has another shape than the module needs.
    #[non_exhaustive]
    WrongShape {
        /// The checkpoint's.
        saved: Vec<usize>,
        /// What would fit, in the layout of the library that saved the checkpoint.
        needed: Vec<usize>,
    },
    /// Floats, integers and booleans are not converted into each other.
    #[non_exhaustive]
    WrongType {
        /// The checkpoint's.
        saved: DType,
        /// The module's.
        needed: DType,
    },
    /// A saved integer does not fit the module's type.
    #[non_exhaustive]
    OutOfRange {
        /// The first such integer.
        value: i128,
        /// The module's.
        needed: DType,
    },
    /// Burn or the module refused the checkpoint, as for a list of layers of another length.
    #[non_exhaustive]
    Refused {
        /// In their words.
        reason: String,
    },
}

impl LoadError {
    /// Everything that was found wrong.
    #[must_use]
    pub fn problems(&self) -> &[LoadProblem] {
        &self.problems
    }

    /// The cause of the first problem.
    #[must_use]
    pub fn kind(&self) -> &LoadErrorKind {
        self.problems[0].kind()
    }

    /// The tensor of the first problem.
    #[must_use]
    pub fn tensor(&self) -> Option<&str> {
        self.problems[0].tensor()
    }

    /// Succeeds if there are no problems.
    pub(super) fn check(problems: Vec<LoadProblem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self::of(problems)) }
    }

    fn of(problems: Vec<LoadProblem>) -> Self {
        Self { file: None, problems, source: None }
    }

    pub(super) fn unreadable(reason: impl ToString) -> Self {
        LoadErrorKind::unreadable(reason).of_checkpoint()
    }

    pub(super) fn unsupported(reason: impl ToString) -> Self {
        LoadErrorKind::Unsupported { reason: reason.to_string() }.of_checkpoint()
    }

    pub(super) fn io(error: io::Error) -> Self {
        let described = LoadErrorKind::io(&error).of_checkpoint();
        Self { source: Some(IoSource(Arc::new(AssertUnwindSafe(error)))), ..described }
    }

    pub(super) fn in_file(self, path: &Path) -> Self {
        Self { file: Some(path.into()), ..self }
    }
}

impl LoadProblem {
    /// The cause.
    #[must_use]
    pub fn kind(&self) -> &LoadErrorKind {
        &self.kind
    }

    /// The tensor's path in the module, or its saved name if it has no place there. A problem of the
    /// whole checkpoint has none.
    #[must_use]
    pub fn tensor(&self) -> Option<&str> {
        self.tensor.as_deref()
    }

    pub(super) fn into_error(self) -> LoadError {
        LoadError::of(vec![self])
    }
}

impl LoadErrorKind {
    pub(super) fn unreadable(reason: impl ToString) -> Self {
        Self::Unreadable { reason: reason.to_string() }
    }

    pub(super) fn io(error: &io::Error) -> Self {
        Self::Io { kind: error.kind(), reason: error.to_string() }
    }

    pub(super) fn of_tensor(self, name: &str) -> LoadProblem {
        LoadProblem { tensor: Some(name.into()), kind: self }
    }

    pub(super) fn of_checkpoint(self) -> LoadError {
        LoadProblem { tensor: None, kind: self }.into_error()
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "cannot load {}: ", file.display())?;
        }
        let problems: Vec<String> = self.problems.iter().map(ToString::to_string).collect();
        f.write_str(&problems.join("; "))
    }
}

impl Error for LoadError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_ref()?.error())
    }
}

impl fmt::Display for LoadProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use LoadErrorKind::*;
        let subject = self.tensor().unwrap_or("the checkpoint");
        match &self.kind {
            Io { reason, .. } | Unreadable { reason } => {
                write!(f, "{subject} cannot be read: {reason}")
            }
            Unsupported { reason } | Refused { reason } => {
                write!(f, "{subject} cannot be loaded: {reason}")
            }
            Nested { prefixes } => {
                let calls: Vec<String> =
                    prefixes.iter().map(|prefix| format!("with_prefix({prefix:?})")).collect();
                let calls = calls.join(" or ");
                write!(f, "the weights are saved under a prefix: use a Loader {calls}")
            }
            Missing => write!(f, "{subject} is missing"),
            Unexpected => write!(f, "{subject} has no place in the module"),
            Duplicate => write!(f, "{subject} is the new name of several saved tensors"),
            WrongShape { saved, needed } => {
                write!(f, "{subject} has shape {saved:?}, but the module needs {needed:?}")
            }
            WrongType { saved, needed } => {
                let saved = saved.name();
                let needed = needed.name();
                write!(f, "{subject} has type {saved}, but the module needs {needed}")
            }
            OutOfRange { value, needed } => {
                write!(f, "{subject} holds {value}, which the module's {} cannot", needed.name())
            }
        }
    }
}
