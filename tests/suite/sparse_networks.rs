//! Whole sparse networks: other libraries' checkpoints, and gradients.

use burn::backend::{Autodiff, Flex};
use burn::module::{ModuleVisitor, Param};
use burn::prelude::*;
use burn::tensor::backend::AutodiffBackend;
use burn_convkit::nn::*;
use burn_convkit::sparse::{
    Grid, Origin, PoolMode, Sites, SparseError, SparseTensor, load_weights,
};
use burn_convkit::store::SafetensorsStore;
use burn_convkit::{Activation, ConvkitBackend};

use crate::support::*;

type Outcome<B> = Result<SparseTensor<B>, SparseError>;

#[derive(Module, Debug)]
struct Unit<B: Backend, C> {
    conv: C,
    norm: BatchNorm<B>,
}

impl<B: ConvkitBackend, C> Unit<B, C> {
    fn new(conv: C, channels: usize) -> Self {
        Self {
            conv,
            norm: BatchNormConfig::new(channels)
                .with_activation(Activation::Relu)
                .init(&Default::default()),
        }
    }

    fn finish(&self, convolved: Outcome<B>) -> Outcome<B> {
        Ok(convolved?.map_features(|rows| self.norm.forward(rows)))
    }
}

type ConvUnit<B> = Unit<B, SparseConv<B>>;

fn unit<B: ConvkitBackend>(config: SparseConvConfig) -> ConvUnit<B> {
    Unit::new(config.init(&Default::default()), config.channels[1])
}

impl<B: ConvkitBackend> ConvUnit<B> {
    fn forward(&self, x: &SparseTensor<B>) -> Outcome<B> {
        self.finish(self.conv.forward(x))
    }
}

#[derive(Module, Debug)]
pub struct MinkUNet<B: Backend> {
    stem: ConvUnit<B>,
    pool: SparsePool,
    encode: Vec<ConvUnit<B>>,
    up: Vec<Unit<B, SparseConvTranspose<B>>>,
    decode: Vec<ConvUnit<B>>,
    head: SparseConv<B>,
}

impl<B: ConvkitBackend> MinkUNet<B> {
    pub fn new(classes: usize) -> Self {
        let widths = [[16, 24], [24, 32], [32, 48]];
        let device = Default::default();
        let up = |&[fine, coarse]: &[usize; 2]| {
            Unit::new(
                SparseConvTransposeConfig::new([coarse, fine], [2; 3])
                    .with_stride([2; 3])
                    .init(&device),
                fine,
            )
        };
        Self {
            stem: unit(SparseConvConfig::new([2, 16], [5; 3])),
            pool: SparsePoolConfig::new(PoolMode::Average, [2; 3]).with_stride([2; 3]).init(),
            encode: widths.map(|channels| unit(SparseConvConfig::new(channels, [3; 3]))).into(),
            up: widths.iter().rev().map(up).collect(),
            decode: widths
                .iter()
                .rev()
                .map(|&[fine, _]| unit(SparseConvConfig::new([2 * fine, fine], [3; 3])))
                .collect(),
            head: SparseConvConfig::new([16, classes], [1; 3]).with_bias(true).init(&device),
        }
    }

    pub fn forward(&self, x: &SparseTensor<B>) -> Outcome<B> {
        let mut x = self.stem.forward(x)?;
        let mut skips = Vec::new();
        for encode in &self.encode {
            let coarse = encode.forward(&self.pool.forward(&x)?)?;
            skips.push(std::mem::replace(&mut x, coarse));
        }
        for ((up, decode), skip) in self.up.iter().zip(&self.decode).zip(skips.into_iter().rev()) {
            x = decode.forward(&up.finish(up.conv.forward(&x, skip.sites()))?.cat(skip)?)?;
        }
        self.head.forward(&x)
    }
}

fn checkpoint(name: &str) -> SafetensorsStore {
    SafetensorsStore::from_file(fixture(&format!("fixtures/checkpoints/{name}.safetensors")))
}

/// The input that was saved with a checkpoint, and its library's output.
fn sample<B: Backend>(network: &str, grid: Grid) -> (SparseTensor<B>, Vec<f64>) {
    let [coordinates, input, output] = ["coordinates", "input", "output"].map(|name| {
        saved_tensor(&format!("fixtures/checkpoints/{network}.sample.safetensors"), name)
    });
    let sites = Sites::new(&coordinates.iter::<i32>().collect::<Vec<_>>(), grid).unwrap();
    (
        SparseTensor::new(sites, Tensor::from_data(input, &Default::default())).unwrap(),
        output.iter().collect(),
    )
}

#[test]
fn a_minkowski_engine_checkpoint_reproduces_its_output_and_survives_a_record() {
    let mut net = MinkUNet::<Flex>::new(3);
    let (input, expected) = sample("minkowski_unet", Grid::new(3));
    load_weights(&mut net, &mut checkpoint("minkowski_unet.weights"), Origin::MinkowskiEngine)
        .unwrap();
    assert_close(&values(net.forward(&input).unwrap().features()), &expected, 1e-4);

    let copy = copied(net, MinkUNet::<Flex>::new(3));
    assert_close(&values(copy.forward(&input).unwrap().features()), &expected, 1e-4);
}

#[test]
fn a_checkpoint_that_does_not_fit_names_the_tensor_and_changes_nothing() {
    let mut net = MinkUNet::<Flex>::new(4);
    let before = values(net.stem.conv.weight.val());
    let error =
        load_weights(&mut net, &mut checkpoint("minkowski_unet.weights"), Origin::MinkowskiEngine)
            .unwrap_err();
    assert!(error.to_string().contains("head.weight"), "{error}");
    let error =
        load_weights(&mut net, &mut checkpoint("spconv_net.weights"), Origin::Spconv).unwrap_err();
    assert!(error.to_string().contains("stem.conv.weight is missing"), "{error}");
    assert_eq!(values(net.stem.conv.weight.val()), before);
    assert_eq!(values(net.stem.norm.running_mean.value()), [0.0; 16]);
}

#[test]
fn a_spconv_checkpoint_reproduces_its_output() -> Result<(), SparseError> {
    #[derive(Module, Debug)]
    struct Net<B: Backend> {
        stem: SparseConv<B>,
        down: SparseConv<B>,
        mix: SparseConv<B>,
        up: SparseConvTranspose<B>,
    }
    let device = Default::default();
    let padding = [(0, 0), (1, 1), (1, 1)];
    let conv =
        |channels, kernel: [usize; 3]| SparseConvConfig::new(channels, kernel).with_bias(true);
    let inverse = SparseConvTransposeConfig::new([5, 4], [3; 3]).with_bias(true);
    let mut net = Net::<Flex> {
        stem: conv([3, 6], [3, 1, 3]).init(&device),
        down: conv([6, 8], [3; 3]).with_stride([2; 3]).with_padding(padding).init(&device),
        mix: conv([8, 5], [1; 3]).init(&device),
        up: inverse.with_stride([2; 3]).with_padding(padding).init(&device),
    };
    load_weights(&mut net, &mut checkpoint("spconv_net.weights"), Origin::Spconv).unwrap();

    let (input, expected) = sample("spconv_net", Grid::new(3).with_shape([9, 12, 14]));
    let mut x = input.clone();
    for conv in [&net.stem, &net.down, &net.mix] {
        x = conv.forward(&x)?.map_features(Tensor::tanh);
    }
    assert_close(&values(net.up.forward(&x, input.sites())?.features().tanh()), &expected, 1e-4);
    Ok(())
}

/// Every trained parameter must get a finite gradient that is not all zero.
fn assert_learns<B: AutodiffBackend>(net: &impl Module<B>, loss: Tensor<B, 1>, parameters: usize) {
    struct Check<B: AutodiffBackend>(B::Gradients, usize);
    impl<B: AutodiffBackend> ModuleVisitor<B> for Check<B> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
            if param.is_require_grad() {
                let grad = values(param.grad(&self.0).unwrap());
                assert!(
                    grad.iter().all(|value| value.is_finite())
                        && grad.iter().any(|&value| value != 0.0)
                );
                self.1 += 1;
            }
        }
    }
    let mut check = Check(loss.backward(), 0);
    net.visit(&mut check);
    assert_eq!(check.1, parameters);
}

#[test]
fn a_minkunet_takes_a_gradient() {
    let net = MinkUNet::<Autodiff<Flex>>::new(3);
    let (input, _) = sample("minkowski_unet", Grid::new(3));
    assert_learns(&net, net.forward(&input).unwrap().features().square().mean(), 10 * 3 + 2);
}

#[test]
fn seconds_backbone_takes_a_gradient() -> Result<(), SparseError> {
    let unit = |config| unit::<Autodiff<Flex>>(config);
    let submanifold = |channels| unit(SparseConvConfig::new(channels, [3; 3]));
    let down = |channels, padding: [usize; 3]| {
        unit(
            SparseConvConfig::new(channels, [3; 3])
                .with_stride([2; 3])
                .with_padding(padding.map(|p| (p, p))),
        )
    };
    let flatten = unit(
        SparseConvConfig::new([16, 8], [3, 1, 1]).with_stride([2, 1, 1]).with_padding([(0, 0); 3]),
    );
    let net = vec![
        submanifold([3, 4]),
        down([4, 8], [1; 3]),
        submanifold([8, 8]),
        down([8, 16], [0, 1, 1]),
        submanifold([16, 16]),
        flatten,
    ];

    let (input, _) = sample("spconv_net", Grid::new(3).with_shape([25, 12, 14]));
    let output = net.iter().try_fold(input, |x, unit| unit.forward(&x))?;
    let bird_view = output.to_dense::<5>(&[0; 3], output.sites().grid().shape().unwrap())?;
    assert_eq!(bird_view.dims(), [2, 8, 2, 3, 4]);
    assert_learns(&net, bird_view.square().mean(), 6 * 3);
    Ok(())
}
