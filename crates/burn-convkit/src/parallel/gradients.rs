//! Adds up the gradients of all processes, in one message.

use std::collections::BTreeSet;
use std::io;

use burn::module::{ModuleVisitor, Param, ParamId};
use burn::optim::GradientsParams;
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::{DType, Element, ElementConversion};

use super::team::Team;
use crate::tensors::{cast, flatten};

/// The sum of `grads` over all processes, whose modules must have the same trained parameters.
///
/// For the gradient of a batch's mean loss, each process divides its loss by the size of the whole
/// batch. A process without a share passes `GradientsParams::new()`. A parameter that has a gradient
/// in no process gets none. Half types are added in f32.
///
/// # Errors
///
/// If a process is lost.
pub fn sum_gradients<B: AutodiffBackend>(
    team: &mut dyn Team,
    module: &impl Module<B>,
    grads: GradientsParams,
) -> io::Result<GradientsParams> {
    if team.size() == 1 {
        return Ok(grads);
    }
    let mut packer =
        Packer::<B> { grads, parts: Vec::new(), has_grad: Vec::new(), ids: BTreeSet::new() };
    module.visit(&mut packer);
    if packer.parts.is_empty() {
        Ok(GradientsParams::new())
    } else if packer.parts.iter().any(|part| part.dtype() == DType::F64) {
        packer.sum(module, DType::F64, |values| team.sum_f64(values))
    } else {
        packer.sum(module, DType::F32, |values| team.sum_f32(values))
    }
}

/// Whether `param` is trained and not yet among `ids`. Tied weights are visited twice.
fn is_new_and_trained<B: Backend, const D: usize>(
    param: &Param<Tensor<B, D>>,
    ids: &mut BTreeSet<ParamId>,
) -> bool {
    param.val().is_require_grad() && ids.insert(param.id)
}

struct Packer<B: AutodiffBackend> {
    grads: GradientsParams,
    /// For each trained parameter, its gradient or zeros.
    parts: Vec<Tensor<B::InnerBackend, 1>>,
    has_grad: Vec<bool>,
    ids: BTreeSet<ParamId>,
}

impl<B: AutodiffBackend> ModuleVisitor<B> for Packer<B> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        if is_new_and_trained(param, &mut self.ids) {
            let grad = self.grads.remove::<B::InnerBackend, D>(param.id);
            self.has_grad.push(grad.is_some());
            self.parts.push(flatten(grad.unwrap_or_else(|| param.val().inner().zeros_like())));
        }
    }
}

impl<B: AutodiffBackend> Packer<B> {
    /// The message has all gradients, and then a 1 or a 0 for each: whether this process has it.
    fn sum<E: Element>(
        self,
        module: &impl Module<B>,
        dtype: DType,
        sum_over_team: impl FnOnce(&mut [E]) -> io::Result<()>,
    ) -> io::Result<GradientsParams> {
        // Joined on one device, so that a GPU is read once.
        let device = self.parts[0].device();
        let parts = self.parts.into_iter().map(|part| cast(part.to_device(&device), dtype));
        let data = Tensor::cat(parts.collect(), 0).into_data();
        let mut message = data.as_slice::<E>().expect("the type that it was cast to").to_vec();
        let len = message.len();
        message.extend(self.has_grad.iter().map(|&has_grad| u8::from(has_grad).elem::<E>()));
        sum_over_team(&mut message)?;

        let (sums, counts) = message.split_at(len);
        let mut unpacker =
            Unpacker { grads: GradientsParams::new(), sums, counts, ids: BTreeSet::new() };
        module.visit(&mut unpacker);
        Ok(unpacker.grads)
    }
}

struct Unpacker<'a, E> {
    grads: GradientsParams,
    /// Of the parameters that are yet to come.
    sums: &'a [E],
    /// For every trained parameter, how many processes had a gradient.
    counts: &'a [E],
    ids: BTreeSet<ParamId>,
}

impl<B: AutodiffBackend, E: Element> ModuleVisitor<B> for Unpacker<'_, E> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        if !is_new_and_trained(param, &mut self.ids) {
            return;
        }
        let value = param.val().inner();
        let (own, rest) = self.sums.split_at(value.shape().num_elements());
        self.sums = rest;
        if self.counts[self.ids.len() - 1].elem::<f32>() > 0.0 {
            let data = TensorData::new(own.to_vec(), value.dims());
            let grad = Tensor::from_data(data, (&value.device(), value.dtype()));
            self.grads.register::<B::InnerBackend, D>(param.id, grad);
        }
    }
}
