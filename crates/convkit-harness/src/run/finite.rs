//! Finds weights that have become NaN or infinite.

use burn::module::{ModuleVisitor, Param};
use burn::prelude::*;

pub(super) fn is_finite<B: Backend>(module: &impl Module<B>) -> bool {
    let mut all = AllFinite(true);
    module.visit(&mut all);
    all.0
}

struct AllFinite(bool);

impl<B: Backend> ModuleVisitor<B> for AllFinite {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.0 &= param.val().into_data().iter::<f32>().all(f32::is_finite);
    }
}
