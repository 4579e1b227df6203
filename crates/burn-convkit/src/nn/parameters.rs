//! The weight and the bias of a layer: how they start, and how Burn's visitors reach them.

use burn::module::{ModuleMapper, ModuleVisitor, Param};
use burn::nn::Initializer;
use burn::prelude::*;

type Weight<B, const R: usize> = Param<Tensor<B, R>>;
type Bias<B> = Option<Param<Tensor<B, 1>>>;

/// A weight of rank `R`, and perhaps a bias.
pub(super) struct Parameters<B: Backend, const R: usize> {
    pub weight: Weight<B, R>,
    pub bias: Bias<B>,
}

/// What an [`Initializer`] needs to know of a layer.
pub(super) struct ParameterShapes {
    pub weight: Vec<usize>,
    /// The length of the bias, if there is one.
    pub bias: Option<usize>,
    pub fan_in: usize,
    pub fan_out: usize,
}

/// Burn's default, and PyTorch's.
pub(super) fn default_initializer() -> Initializer {
    Initializer::KaimingUniform { gain: 1.0 / 3f64.sqrt(), fan_out_only: false }
}

impl ParameterShapes {
    pub(super) fn init<B: Backend, const R: usize>(
        self,
        initializer: &Initializer,
        device: &B::Device,
    ) -> Parameters<B, R> {
        let fan_in = Some(self.fan_in);
        let fan_out = Some(self.fan_out);
        Parameters {
            weight: initializer.init_with(self.weight, fan_in, fan_out, device),
            bias: self.bias.map(|len| initializer.init_with([len], fan_in, fan_out, device)),
        }
    }
}

/// `Module::visit`. The `container` names the layer to burn-store's adapters.
pub(super) fn visit<B: Backend, const R: usize>(
    container: &str,
    weight: &Weight<B, R>,
    bias: &Bias<B>,
    visitor: &mut impl ModuleVisitor<B>,
) {
    visitor.enter_module("weight", container);
    weight.visit(visitor);
    visitor.exit_module("weight", container);
    visitor.enter_module("bias", container);
    bias.visit(visitor);
    visitor.exit_module("bias", container);
}

/// `Module::map`, as [`visit`] is `Module::visit`.
pub(super) fn map<B: Backend, const R: usize>(
    container: &str,
    weight: Weight<B, R>,
    bias: Bias<B>,
    mapper: &mut impl ModuleMapper<B>,
) -> Parameters<B, R> {
    mapper.enter_module("weight", container);
    let weight = Module::map(weight, mapper);
    mapper.exit_module("weight", container);
    mapper.enter_module("bias", container);
    let bias = Module::map(bias, mapper);
    mapper.exit_module("bias", container);
    Parameters { weight, bias }
}
