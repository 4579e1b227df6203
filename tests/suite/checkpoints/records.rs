//! Records that are already in memory.

use burn::backend::Autodiff;
use burn::module::Param;
use burn_convkit::checkpoint::load_record;
use burn_convkit::nn::GroupNormConfig;

use super::*;

fn trained<B: Backend>() -> Net<B> {
    let mut net = net();
    load_file(&mut net, state_dict("plain.pt"), Origin::PyTorch).unwrap();
    net
}

#[test]
fn a_record_brings_its_values_and_ids_and_leaves_the_gradient_flags() {
    let saved = trained::<Autodiff<Flex>>();
    let mut net = net::<Autodiff<Flex>>();
    net.conv = net.conv.no_grad();
    load_record(&mut net, saved.clone().into_record()).unwrap();
    assert_has_the_weights(&net);
    assert_eq!(net.fc.weight.id, saved.fc.weight.id);
    assert!(net.fc.weight.is_require_grad());
    assert!(!net.conv.weight.is_require_grad());
    assert!(!net.norm.running_mean.value().is_require_grad());
}

#[test]
fn a_bias_or_an_affine_weight_that_only_one_side_has_is_refused() {
    let is_unexpected = |kind: &LoadErrorKind| *kind == LoadErrorKind::Unexpected;
    let mut unbiased = net();
    unbiased.fc.bias = None;
    let error = refusal(&mut unbiased, |net| load_record(net, trained().into_record()));
    assert_eq!(tensors(&error, is_unexpected), ["fc.bias"]);
    // Burn has replaced the running moments by the time that this one is found.
    let error = refusal(&mut trained(), |net| load_record(net, unbiased.into_record()));
    assert_eq!(tensors(&error, |kind| *kind == LoadErrorKind::Missing), ["fc.bias"]);

    let norm = |affine| GroupNormConfig::new(1, 2).with_affine(affine).init(&Default::default());
    let error = refusal(&mut norm(false), |it| load_record(it, norm(true).into_record()));
    let mut surplus = tensors(&error, is_unexpected);
    surplus.sort();
    assert_eq!(surplus, ["beta", "gamma"]);
}

#[test]
fn a_layer_that_only_the_record_has_is_left_out() {
    let whole = (trained::<Flex>(), Some(net::<Flex>().fc));
    let mut backbone = (net::<Flex>(), None::<Linear<Flex>>);
    load_record(&mut backbone, whole.into_record()).unwrap();
    assert_has_the_weights(&backbone.0);
}

#[test]
fn doubles_are_not_rounded_to_the_backends_default() {
    let double = |value| Param::from_tensor(tensor::<Flex, 1>(vec![value], [1], DType::F64));
    let mut from_memory = double(0.0);
    load_record(&mut from_memory, double(0.1).into_record()).unwrap();
    assert_eq!(values(from_memory.val()), [0.1]);
    let mut from_file = double(0.0);
    load_file(&mut from_file, record_file_of(double(0.1)), Origin::Burn).unwrap();
    assert_eq!(values(from_file.val()), [0.1]);
}
