//! A whole model of Burn's layers, and our own layers, on the wrapper.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::strategy::BalancedCheckpointing;
use burn::backend::{Autodiff, Flex};
use burn::module::{AutodiffModule, ModuleMapper, Param};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::{
    BatchNorm, BatchNormConfig, GroupNorm, GroupNormConfig, LayerNorm, LayerNormConfig, Linear,
    LinearConfig,
};
use burn::optim::momentum::MomentumConfig;
use burn::optim::{GradientsParams, Optimizer, SgdConfig};
use burn::prelude::*;
use burn::record::{BinBytesRecorder, FullPrecisionSettings, Recorder};
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::{DType, activation, module};
use burn_convkit::{Convkit, ConvkitBackend, Direct};

use crate::support::{assert_close, random, with_kernels};

#[derive(Module, Debug)]
struct Net<B: Backend> {
    conv: Conv2d<B>,
    batch_norm: BatchNorm<B>,
    group_norm: GroupNorm<B>,
    layer_norm: LayerNorm<B>,
    linear: Linear<B>,
}

impl<B: Backend> Net<B> {
    fn new() -> Self {
        let device = &Default::default();
        Self {
            conv: Conv2dConfig::new([3, 8], [3, 3]).init(device),
            batch_norm: BatchNormConfig::new(8).init(device),
            group_norm: GroupNormConfig::new(2, 8).init(device),
            layer_norm: LayerNormConfig::new(8).init(device),
            linear: LinearConfig::new(8, 4).init(device),
        }
    }

    /// Other tests draw from the backend's generator meanwhile, so a seed would not fix them.
    fn with_fixed_weights() -> Self {
        let mut net = Self::new();
        net.conv.weight = Param::from_tensor(random([8, 3, 3, 3], 2) / 5);
        net.conv.bias = Some(Param::from_tensor(random([8], 3) / 5));
        net.linear.weight = Param::from_tensor(random([8, 4], 4) / 3);
        net.linear.bias = Some(Param::from_tensor(random([4], 5) / 3));
        net
    }

    fn forward(&self, dtype: DType) -> Tensor<B, 4> {
        let x = random([4, 3, 14, 14], 1).cast(dtype);
        let x = activation::silu(self.batch_norm.forward(self.conv.forward(x)));
        let x = module::avg_pool2d(x, [2; 2], [2; 2], [0; 2], true, false);
        let x = activation::gelu(self.group_norm.forward(x.clone())) + x;
        self.linear.forward(self.layer_norm.forward(x.permute([0, 2, 3, 1])))
    }

    fn saved(self) -> Vec<u8> {
        BinBytesRecorder::<FullPrecisionSettings>::new().record(self.into_record(), ()).unwrap()
    }

    fn load(bytes: &[u8]) -> Self {
        let recorder = BinBytesRecorder::<FullPrecisionSettings>::new();
        Self::new().load_record(recorder.load(bytes.to_vec(), &Default::default()).unwrap())
    }
}

struct Cast(DType);

impl<B: Backend> ModuleMapper<B> for Cast {
    fn map_float<const D: usize>(&mut self, parameter: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        parameter.map(|tensor| {
            let is_tracked = tensor.is_require_grad();
            tensor.cast(self.0).detach().set_require_grad(is_tracked)
        })
    }
}

/// The output of each of three steps, and then that of inference; and the trained record.
fn train<B: AutodiffBackend>(record: &[u8], dtype: DType) -> (Vec<TensorData>, Vec<u8>) {
    let mut net = Net::<B>::load(record).map(&mut Cast(dtype));
    let mut optimiser = SgdConfig::new().with_momentum(Some(MomentumConfig::new())).init();
    let mut outputs = Vec::new();
    for _ in 0..3 {
        let output = net.forward(dtype);
        outputs.push(output.to_data());
        let grads = GradientsParams::from_grads(output.square().mean().backward(), &net);
        net = optimiser.step(0.1, net, grads);
    }
    outputs.push(net.valid().forward(dtype).into_data());
    (outputs, net.valid().saved())
}

#[test]
fn a_model_trains_as_on_flex_and_records_pass_both_ways() {
    type Wrapped = Autodiff<Convkit<Flex>>;
    let start = Net::<Flex>::with_fixed_weights().saved();
    let (want, _) = train::<Autodiff<Flex>>(&start, DType::F32);
    assert_ne!(want[0], want[1]);

    let ((got, trained), kernels) = with_kernels(|| train::<Wrapped>(&start, DType::F32));
    assert_close(&got, &want, 1e-4, "training");
    for kernel in ["Conv", "ConvWeightGrad", "Resample", "Map", "MapInPlace", "Copy", "Sum"] {
        assert!(kernels.contains(&kernel.into()), "{kernel} did not run");
    }
    let on_flex = Net::<Flex>::load(&trained).forward(DType::F32).into_data();
    assert_close(&[on_flex], &got[3..], 1e-4, "the trained record on Flex");

    let (recomputed, _) =
        train::<Autodiff<Convkit<Flex>, BalancedCheckpointing>>(&start, DType::F32);
    assert_close(&recomputed, &got, 1e-6, "checkpointing");

    for (dtype, tolerance) in [(DType::F16, 1e-2), (DType::BF16, 8e-2)] {
        let (half, _) = train::<Wrapped>(&start, dtype);
        assert!(half.iter().all(|output| output.dtype == dtype));
        assert_close(&half, &want, tolerance, dtype.name());
    }
}

#[test]
fn our_own_layers_train_and_keep_packed_weights() {
    use burn_convkit::nn::Conv2dConfig;

    fn weight_grad<B: ConvkitBackend>() -> TensorData {
        let mut conv = Conv2dConfig::new([4, 8], [3, 3]).init::<Autodiff<B>>(&Default::default());
        conv.weight = Param::from_tensor(random([8, 4, 3, 3], 1));
        let grads = conv.forward(random([2, 4, 9, 9], 2)).sum().backward();
        conv.weight.grad(&grads).unwrap().into_data()
    }
    let (got, kernels) = with_kernels(weight_grad::<Convkit<Flex>>);
    assert_eq!(got, weight_grad::<Flex>());
    assert!(kernels.contains(&"ConvWeightGrad".into()));

    // A layer that has packed its weight holds on to it.
    let conv = Conv2dConfig::new([4, 8], [3, 3]).init::<Convkit<Flex>>(&Default::default());
    let owners = || Arc::strong_count(&conv.weight.val().into_primitive().tensor().data_arc());
    let before = owners();
    for _ in 0..2 {
        let _output = conv.forward(random([1, 4, 9, 9], 2));
    }
    assert_eq!(owners(), before + 2);
}

#[test]
fn our_own_layers_follow_the_types_algorithms() {
    fn may_use_winograd<B: ConvkitBackend>() -> bool {
        let shape = convkit_reference::shapes::Shape::new(1, [64, 64], [1, 23, 29], [1, 3, 3]);
        (B::CONVKIT_CHOICES.fastest_conv)(&shape.geometry()).winograd().is_some()
    }
    assert!(may_use_winograd::<Autodiff<Convkit<Flex>>>());
    assert!(!may_use_winograd::<Autodiff<Convkit<Flex, Direct>>>());
}
