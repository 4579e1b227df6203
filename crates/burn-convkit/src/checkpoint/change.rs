//! The only code that changes a module.
//!
//! burn-store's `apply` is not used: it does not survive a panic.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::{BasicOps, DType, TensorPrimitive};

use super::contents::{Contents, Slot};
use super::error::{LoadError, LoadErrorKind};
use super::place::Place;
use super::values::is_quantized;
use crate::compat::settle_moments;

/// Replaces the module by what `load` makes of its clone, unless that fails or panics.
pub(super) fn all_or_nothing<B: Backend, M: Module<B>>(
    module: &mut M,
    load: impl FnOnce(M) -> Result<M, LoadError>,
) -> Result<(), LoadError> {
    // A training step's pending moments would later replace the loaded ones.
    settle_moments(module);
    let mut backup = Backup(VecDeque::new());
    module.visit(&mut backup);

    let outcome = catch_unwind(AssertUnwindSafe(|| load(module.clone())));
    match outcome.unwrap_or_else(|panic| Err(refusal(panic.as_ref()))) {
        Ok(loaded) => {
            *module = loaded;
            Ok(())
        }
        Err(error) => {
            // Clones share their running moments, so mending one clone mends the module.
            drop(module.clone().map(&mut backup));
            Err(error)
        }
    }
}

fn refusal(panic: &(dyn Any + Send)) -> LoadError {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
    let reason = message.and_then(|message| message.lines().next()).unwrap_or("Burn panicked");
    LoadErrorKind::Refused { reason: reason.into() }.of_checkpoint()
}

/// Takes a module's floats as a visitor, and puts them back as a mapper.
struct Backup<B: Backend>(VecDeque<TensorPrimitive<B>>);

impl<B: Backend> ModuleVisitor<B> for Backup<B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.0.push_back(param.val().into_primitive());
    }
}

impl<B: Backend> ModuleMapper<B> for Backup<B> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        param.map(|tensor| self.0.pop_front().map_or(tensor, Tensor::from_primitive))
    }
}

/// Gives the module these checked `values`, by [`Place::name`], with the types and gradient flags
/// that `wanted` lists.
pub(super) fn assign<B: Backend, M: Module<B>>(
    module: M,
    wanted: &Contents,
    values: BTreeMap<String, TensorData>,
) -> M {
    let trained = wanted.slots.iter().filter(|slot| slot.require_grad);
    let trained = trained.map(|slot| slot.place.name()).collect();
    module.map(&mut Assign { current: Place::default(), slots: wanted.by_name(), trained, values })
}

struct Assign<'a> {
    current: Place,
    slots: BTreeMap<String, &'a Slot>,
    trained: BTreeSet<String>,
    values: BTreeMap<String, TensorData>,
}

impl Assign<'_> {
    /// The new tensor for the current place, if it gets one.
    fn take<B: Backend, const D: usize, K: BasicOps<B>>(
        &mut self,
        device: &B::Device,
    ) -> Option<Tensor<B, D, K>> {
        let name = self.current.name();
        let data = self.values.remove(&name)?;
        let dtype = match self.slots[&name].dtype {
            _ if is_quantized(data.dtype) => data.dtype,
            // Quantising again would need a calibration.
            DType::QFloat(_) => return Some(Tensor::from_data(data, device)),
            dtype => dtype,
        };
        Some(Tensor::from_data(data, (device, dtype)))
    }
}

impl<B: Backend> ModuleMapper<B> for Assign<'_> {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.current.enter(name, container);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.current.exit();
    }

    fn map_float<const D: usize>(&mut self, mut param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        // Burn's records ask for the gradient of running moments too.
        if param.is_require_grad() && !self.trained.contains(&self.current.name()) {
            param = param.set_require_grad(false);
        }
        let id = param.id;
        match self.take(&param.lazy_device()) {
            Some(tensor) => param.transform_for_load(tensor, id),
            None => param,
        }
    }

    fn map_int<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Int>>,
    ) -> Param<Tensor<B, D, Int>> {
        let id = param.id;
        match self.take(&param.lazy_device()) {
            Some(tensor) => param.transform_for_load(tensor, id),
            None => param,
        }
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Bool>>,
    ) -> Param<Tensor<B, D, Bool>> {
        let id = param.id;
        match self.take(&param.lazy_device()) {
            Some(tensor) => param.transform_for_load(tensor, id),
            None => param,
        }
    }
}
