//! The layers stand in for Burn's and PyTorch's.

use burn::backend::{Autodiff, Flex};
use burn::module::{AutodiffModule, Param};
use burn::nn::{Initializer, PaddingConfig2d, conv as theirs};
use burn::prelude::*;
use burn::record::{BinBytesRecorder, FullPrecisionSettings, NamedMpkBytesRecorder, Recorder};
use burn_convkit::nn as ours;
use burn_convkit::store::{ModuleSnapshot, PytorchStore, SafetensorsStore};

use crate::support::*;

/// The same source text, on either library's layers.
macro_rules! model {
    ($module:ident, $library:ident) => {
        mod $module {
            use super::$library::*;
            use super::*;

            #[derive(Module, Debug)]
            pub struct Net<B: Backend> {
                pub down: Conv3d<B>,
                pub up: ConvTranspose3d<B>,
            }

            pub fn configs() -> (Conv3dConfig, ConvTranspose3dConfig) {
                let down = Conv3dConfig::new([2, 6], [3, 2, 3]).with_stride([2; 3]).with_groups(2);
                let up = ConvTranspose3dConfig::new([6, 3], [2, 3, 2])
                    .with_stride([2; 3])
                    .with_padding([0; 3]);
                (
                    down.with_padding(burn::nn::PaddingConfig3d::Explicit(1, 0, 1)),
                    up.with_padding_out([1, 0, 0]),
                )
            }

            pub fn net<B: Backend>() -> Net<B> {
                Net {
                    down: configs().0.init(&Default::default()),
                    up: configs().1.init(&Default::default()),
                }
            }

            pub fn apply(net: &Net<Flex>, input: Tensor<Flex, 5>) -> Vec<f64> {
                values(net.up.forward(net.down.forward(input)))
            }
        }
    };
}
model!(on_ours, ours);
model!(on_theirs, theirs);

fn records_load_both_ways(
    recorder: impl Recorder<Flex, RecordArgs = (), RecordOutput = Vec<u8>, LoadArgs = Vec<u8>>,
) {
    let device = Default::default();
    let input = random([2, 2, 4, 4, 5]);

    let saved = on_theirs::net();
    let expected = on_theirs::apply(&saved, input.clone());
    let record = recorder.load(recorder.record(saved.into_record(), ()).unwrap(), &device).unwrap();
    assert_close(
        &on_ours::apply(&on_ours::net().load_record(record), input.clone()),
        &expected,
        1e-5,
    );

    let saved = on_ours::net();
    let expected = on_ours::apply(&saved, input.clone());
    let record = recorder.load(recorder.record(saved.into_record(), ()).unwrap(), &device).unwrap();
    assert_close(&on_theirs::apply(&on_theirs::net().load_record(record), input), &expected, 1e-5);
}

#[test]
fn named_and_positional_records_load_both_ways() {
    records_load_both_ways(NamedMpkBytesRecorder::<FullPrecisionSettings>::new());
    records_load_both_ways(BinBytesRecorder::<FullPrecisionSettings>::new());
}

#[test]
fn conv2d_takes_the_record_the_config_and_the_padding_of_burns() {
    let device = Default::default();
    let input = random::<Flex, 4>([2, 4, 7, 8]);
    for padding in
        [PaddingConfig2d::Same, PaddingConfig2d::Valid, PaddingConfig2d::Explicit(1, 2, 0, 3)]
    {
        let config = theirs::Conv2dConfig::new([4, 6], [2, 3])
            .with_stride([1, 2])
            .with_groups(2)
            .with_padding(padding);
        let their = config.init::<Flex>(&device);
        let expected = values(their.forward(input.clone()));
        let our = ours::Conv2dConfig::load_binary(config.to_string().as_bytes())
            .unwrap()
            .init(&device)
            .load_record(their.into_record());
        assert_close(&values(our.forward(input.clone())), &expected, 1e-5);
        assert_eq!(
            values(config.init(&device).load_record(our.into_record()).forward(input.clone())),
            expected
        );
    }
}

#[test]
fn pytorch_weights_load_through_burn_store() {
    #[derive(Module, Debug)]
    struct Sample<B: Backend> {
        input: Param<Tensor<B, 5>>,
        output: Param<Tensor<B, 5>>,
    }
    let [input, output] =
        [[1, 2, 4, 4, 5], [1, 3, 5, 5, 6]].map(|shape| Param::from_tensor(random(shape)));
    let mut sample = Sample::<Flex> { input, output };
    sample
        .load_from(&mut SafetensorsStore::from_file(fixture("fixtures/pytorch.sample.safetensors")))
        .unwrap();

    let mut pickled = on_ours::net();
    let mut safe = on_ours::net();
    pickled.load_from(&mut PytorchStore::from_file(fixture("fixtures/pytorch.pt"))).unwrap();
    safe.load_from(&mut SafetensorsStore::from_file(fixture("fixtures/pytorch.safetensors")))
        .unwrap();
    for net in [pickled, safe] {
        assert_close(&on_ours::apply(&net, sample.input.val()), &values(sample.output.val()), 1e-5);
    }
}

#[test]
fn burns_saved_configs_load_with_the_same_meaning() {
    let (down, up) = on_theirs::configs();
    let (our_down, our_up) = on_ours::configs();
    assert_eq!(
        ours::Conv3dConfig::load_binary(down.to_string().as_bytes()).unwrap().to_string(),
        our_down.to_string()
    );
    assert_eq!(
        ours::ConvTranspose3dConfig::load_binary(up.to_string().as_bytes()).unwrap().to_string(),
        our_up.to_string()
    );
}

#[test]
fn configs_keep_their_options_and_default_the_missing_ones() {
    let causal = ours::Conv3dConfig::new([1, 2], [3; 3])
        .with_padding([(2, 0), (1, 1), (1, 1)])
        .with_bias(false);
    let loaded = ours::Conv3dConfig::load_binary(causal.to_string().as_bytes()).unwrap();
    assert_eq!((loaded.padding, loaded.bias), (causal.padding, false));
    let bare =
        ours::Conv3dConfig::load_binary(br#"{"channels": [1, 2], "kernel_size": [3, 3, 3]}"#)
            .unwrap();
    assert_eq!(bare.to_string(), ours::Conv3dConfig::new([1, 2], [3; 3]).to_string());
}

#[test]
fn parameters_start_in_the_range_that_burns_do() {
    let device = Default::default();
    let largest = |weight: Param<Tensor<Flex, 5>>| values(weight.val().abs().max());
    let fan_out = Initializer::KaimingUniform { gain: 2.0, fan_out_only: true };
    macro_rules! weights {
        ($library:ident) => {{
            let conv = $library::Conv3dConfig::new([24, 64], [3; 3]).with_groups(2);
            let transposed = $library::ConvTranspose3dConfig::new([24, 64], [3; 3]).with_groups(2);
            [
                conv.init(&device).weight,
                conv.with_initializer(fan_out.clone()).init(&device).weight,
                transposed.init(&device).weight,
            ]
        }};
    }
    for (our, their) in weights!(ours).into_iter().zip(weights!(theirs)) {
        assert_eq!(our.dims(), their.dims());
        assert_close(&largest(our), &largest(their), 2e-3);
    }
}

#[test]
fn layers_work_as_modules() {
    let net = on_ours::net::<Autodiff<Flex>>();
    assert_eq!(net.num_params(), on_theirs::net::<Flex>().num_params());
    assert_eq!(values(net.valid().up.weight.val()), values(net.up.weight.val()));
    assert!(
        net.down.weight.is_require_grad() && !net.clone().no_grad().down.weight.is_require_grad()
    );
    assert_eq!(net.down.output_shape([7, 2, 4, 4, 5]), Ok([7, 6, 2, 2, 3]));
    assert_eq!(net.up.output_shape([6, 2, 2, 3]), Ok([3, 5, 5, 6]));
    assert!(
        net.to_string().contains("down: Conv3d {weight: [6, 1, 3, 2, 3], stride: [2, 2, 2]"),
        "{net}"
    );
}
