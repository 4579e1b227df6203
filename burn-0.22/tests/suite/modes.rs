//! `freeze`, `valid`, `train` and `materialize` mean what they do for Burn's layers.

use burn::module::{Param, ParamGroup, Reparameterization, Reparameterizer};
use burn::nn as theirs;
use burn::prelude::*;
use burn_convkit::nn::{BatchNorm, BatchNormConfig, Conv2d, Conv2dConfig, SparseConvConfig};
use burn_convkit::ops::Then;

use crate::devices::*;
use crate::support::*;

#[derive(Module, Debug)]
struct Unit {
    conv: Conv2d,
    norm: BatchNorm,
}

impl Unit {
    /// After one step of training, so that its running moments are not the initial ones.
    fn trained() -> Self {
        let device = flex().autodiff();
        let conv = Conv2dConfig::new([3, 4], [3, 3]).init(&device);
        let unit = Self { conv, norm: BatchNormConfig::new(4).init(&device) };
        unit.forward(random([4, 3, 5, 5]).autodiff() + 2.0);
        unit.valid().train()
    }

    fn forward(&self, images: Tensor<4>) -> Tensor<4> {
        self.conv.forward_fused(images, Then::norm(&self.norm))
    }

    fn running_mean(&self) -> Vec<f64> {
        values(self.norm.running_mean.value_sync())
    }
}

fn images() -> Tensor<4> {
    random([2, 3, 6, 7]).autodiff().require_grad()
}

#[test]
fn a_frozen_unit_infers_and_passes_gradients_through() {
    let unit = Unit::trained().freeze();
    let moments = unit.running_mean();
    let input = images();
    let output = unit.forward(input.clone());
    assert_close(&values(output.clone()), &values(unit.valid().forward(images().inner())), 1e-6);
    assert_eq!(unit.running_mean(), moments);

    let grads = output.square().sum().backward();
    assert!(input.grad(&grads).is_some());
    assert!(unit.conv.weight.grad(&grads).is_none() && unit.norm.gamma.grad(&grads).is_none());
}

#[test]
fn a_frozen_batch_norm_gives_burns_output_and_gradient() {
    let ours = Unit::trained().norm.freeze();
    let burns = theirs::BatchNormConfig::new(4).init(&flex().autodiff());
    let burns = copied(ours.clone(), burns).freeze();
    assert_each_close(
        &output_and_grad([3, 4, 5], |x| ours.forward(x)),
        &output_and_grad([3, 4, 5], |x| burns.forward(x)),
    );
}

#[test]
fn freezing_outlasts_validation_until_it_is_undone() {
    let unit = Unit::trained().freeze().valid().train();
    let moments = unit.running_mean();
    assert!(!unit.conv.weight.is_require_grad());
    unit.forward(images());
    assert_eq!(unit.running_mean(), moments);

    let unit = unit.unfreeze();
    let grads = unit.forward(images()).square().sum().backward();
    assert!(unit.conv.weight.grad(&grads).is_some());
    assert_ne!(unit.running_mean(), moments);
}

#[test]
fn a_group_freezes_only_its_own_layers() {
    let unit = Unit::trained();
    let norm = ParamGroup::from_ids(vec![unit.norm.gamma.id, unit.norm.training.id]);
    let unit = unit.freeze_group(norm);
    let moments = unit.running_mean();
    let grads = unit.forward(images()).square().sum().backward();
    assert_eq!(unit.running_mean(), moments);
    assert!(unit.conv.weight.grad(&grads).is_some() && unit.norm.gamma.grad(&grads).is_none());
}

#[test]
fn a_layer_that_was_made_for_inference_can_be_trained() {
    let conv = SparseConvConfig::new([1, 2], [3]).with_bias(true).init(&flex()).train();
    assert!(conv.weight.is_require_grad() && conv.bias.as_ref().unwrap().is_require_grad());
    assert!(!conv.valid().weight.val().device().is_autodiff());
}

#[derive(Module, Debug)]
struct Doubled;

impl Reparameterization for Doubled {
    const NAME: &'static str = "doubled";

    fn apply<const D: usize>(&self, base: Tensor<D>) -> Tensor<D> {
        base * 2.0
    }
}

impl Reparameterizer for Doubled {
    type Reparam = Self;

    fn reparameterize<const D: usize>(
        &mut self,
        _: &str,
        param: Param<Tensor<D>>,
    ) -> (Param<Tensor<D>>, Option<Self>) {
        (param, Some(Self))
    }
}

#[test]
fn a_reparameterised_weight_takes_effect_and_is_merged() {
    // The second call packs the weights.
    let output = |conv: &Conv2d| [(); 2].map(|()| conv.forward(random([1, 3, 5, 5])))[1].clone();
    let plain = Conv2dConfig::new([3, 4], [3, 3]).init(&flex());
    let want = values(output(&plain) * 2.0);

    let doubled = plain.apply_reparameterization(Doubled);
    assert_eq!(values(output(&doubled)), want);
    let merged = doubled.materialize();
    assert!(merged.weight.reparameterization::<Doubled>().is_none());
    assert_eq!(values(output(&merged)), want);
}
