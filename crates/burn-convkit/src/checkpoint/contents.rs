//! What a module holds, and where.

use std::collections::BTreeMap;

use burn::module::{ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::DType;

use super::place::Place;
#[cfg(feature = "store")]
use super::storage::Storage;

/// One of the module's tensors.
pub(super) struct Slot {
    pub place: Place,
    /// As Burn saves it, which a parameter's mapper may make differ from the shape in memory.
    pub shape: Vec<usize>,
    pub dtype: DType,
    pub require_grad: bool,
    #[cfg(feature = "store")]
    pub storage: Storage,
}

#[derive(Default)]
pub(super) struct Contents {
    pub slots: Vec<Slot>,
    /// Every part, even one that holds nothing, such as the bias of a layer that has none.
    pub places: Vec<Place>,
    current: Place,
}

impl Contents {
    /// This draws lazy parameters, so that the module's later clones share them.
    pub fn of<B: Backend>(module: &impl Module<B>) -> Self {
        let mut contents = Self::default();
        module.visit(&mut contents);
        contents
    }

    pub fn by_name(&self) -> BTreeMap<String, &Slot> {
        self.slots.iter().map(|slot| (slot.place.name(), slot)).collect()
    }

    fn slot(&self, shape: Shape, dtype: DType) -> Slot {
        Slot {
            place: self.current.clone(),
            shape: shape.to_vec(),
            dtype,
            require_grad: false,
            #[cfg(feature = "store")]
            storage: Storage::Plain,
        }
    }
}

impl<B: Backend> ModuleVisitor<B> for Contents {
    fn enter_module(&mut self, name: &str, container: &str) {
        self.current.enter(name, container);
        self.places.push(self.current.clone());
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.current.exit();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.slots.push(Slot {
            require_grad: param.is_require_grad(),
            #[cfg(feature = "store")]
            storage: Storage::of(param, &self.current),
            ..self.slot(param.transform_for_save().shape(), param.dtype())
        });
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.slots.push(self.slot(param.transform_for_save().shape(), param.dtype()));
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.slots.push(self.slot(param.transform_for_save().shape(), param.dtype()));
    }
}
