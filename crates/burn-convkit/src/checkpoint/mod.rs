//! Loading that either succeeds whole, or names the tensor at fault and changes nothing.
//!
//! Burn's own `load_record` compares no shapes, and drops a bias that only one side has.
//!
//! ```no_run
//! use burn::backend::Flex;
//! use burn_convkit::checkpoint::{Origin, load_file};
//!
//! let mut conv = burn_convkit::nn::Conv3dConfig::new([1, 8], [3; 3]).init::<Flex>(&Default::default());
//! load_file(&mut conv, "conv.mpk", Origin::Burn)?;
//! # Ok::<(), burn_convkit::checkpoint::LoadError>(())
//! ```

#[cfg(feature = "store")]
mod adapter;
mod named_record;
#[cfg(feature = "store")]
mod store;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use burn::module::{ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::DType;
#[cfg(feature = "store")]
pub use store::load_weights;

/// The library that saved a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// MinkowskiEngine 0.5.
    MinkowskiEngine,
    /// spconv 2.2 or later.
    Spconv,
    /// PyTorch's own layers.
    PyTorch,
    /// Burn, with its layers or these.
    Burn,
}

/// A checkpoint that cannot be read, or that does not fit the module. The message names the tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError(String);

impl std::fmt::Display for LoadError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for LoadError {}

/// Loads a file by its extension: `.mpk` from Burn's `NamedMpkFileRecorder`, and with the `store`
/// feature `.safetensors`, `.pt` or `.pth`, as `load_weights` does.
///
/// # Errors
///
/// If the file cannot be read, is cut short, or does not fit the module, which then stays as it was.
pub fn load_file<B: Backend, M: Module<B>>(
    module: &mut M,
    path: impl AsRef<Path>,
    origin: Origin,
) -> Result<(), LoadError> {
    let path = path.as_ref();
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let loaded = match extension.as_str() {
        "mpk" if origin == Origin::Burn => named_record::load(module, path),
        "mpk" => Err(LoadError(format!("a .mpk file comes from Burn, not from {origin:?}"))),
        #[cfg(feature = "store")]
        "safetensors" => store::load_safetensors(module, path, origin),
        #[cfg(feature = "store")]
        "pt" | "pth" => {
            load_weights(module, &mut burn_store::PytorchStore::from_file(path), origin)
        }
        _ => Err(LoadError(
            "it must end in .mpk, or with the `store` feature in .safetensors, .pt or .pth".into(),
        )),
    };
    loaded.map_err(|problem| LoadError(format!("cannot load {}: {problem}", path.display())))
}

/// Loads a record that any of Burn's recorders has read.
///
/// A record cannot be listed, so a bias that it has and the module lacks goes unnoticed here.
/// [`load_file`] does notice.
///
/// # Errors
///
/// If a tensor is missing or has another shape. The module then stays as it was.
pub fn load_record<B: Backend, M: Module<B>>(
    module: &mut M,
    record: M::Record,
) -> Result<(), LoadError> {
    all_or_nothing(module, |module, wanted| {
        // Burn panics if a list of layers has another length.
        let loaded =
            catch_unwind(AssertUnwindSafe(|| module.load_record(record))).map_err(|panic| {
                let reason =
                    panic.downcast_ref::<String>().and_then(|message| message.lines().next());
                vec![format!("Burn refused the record: {}", reason.unwrap_or("its layers differ"))]
            })?;
        let problems = mismatches(&shapes(&loaded), &wanted.shapes);
        if problems.is_empty() { Ok(loaded) } else { Err(problems) }
    })
}

/// A module's clones share its running moments, so a failed load has to put those back.
fn all_or_nothing<B: Backend, M: Module<B>>(
    module: &mut M,
    load: impl FnOnce(M, Contents) -> Result<M, Vec<String>>,
) -> Result<(), LoadError> {
    // First, so that lazy parameters are drawn once and not for each clone.
    let contents = Contents::of(module);
    let backup = module.clone().into_record();
    let outcome = load(module.clone(), contents);
    let problems = outcome.as_ref().err().map(|problems| LoadError(problems.join("; ")));
    *module = outcome.unwrap_or_else(|_| module.clone().load_record(backup));
    problems.map_or(Ok(()), Err)
}

type Shapes = BTreeMap<String, Vec<usize>>;

fn mismatches(found: &Shapes, wanted: &Shapes) -> Vec<String> {
    let problem = |(path, shape): (&String, &Vec<usize>)| match found.get(path) {
        None => Some(format!("{path} is missing")),
        Some(other) => (other != shape)
            .then(|| format!("{path} has shape {other:?}, but the module needs {shape:?}")),
    };
    wanted.iter().filter_map(problem).collect()
}

/// Of each tensor as it is saved, by its path.
fn shapes<B: Backend>(module: &impl Module<B>) -> Shapes {
    Contents::of(module).shapes
}

#[derive(Default)]
struct Contents {
    path: Vec<String>,
    shapes: Shapes,
    /// Of the first float tensor.
    float: Option<DType>,
}

impl Contents {
    fn of<B: Backend>(module: &impl Module<B>) -> Self {
        let mut contents = Self::default();
        module.visit(&mut contents);
        contents
    }

    fn add(&mut self, shape: Shape) {
        self.shapes.insert(self.path.join("."), shape.to_vec());
    }
}

impl<B: Backend> ModuleVisitor<B> for Contents {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.float.get_or_insert(param.dtype());
        self.add(param.transform_for_save().shape());
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.add(param.transform_for_save().shape());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.add(param.transform_for_save().shape());
    }
}
