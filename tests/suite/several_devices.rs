//! burn-train's multi-device strategy, with the CPU listed twice.

use std::marker::PhantomData;

use burn::backend::{Autodiff, Flex};
use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::AutodiffModule;
use burn::optim::SgdConfig;
use burn::prelude::*;
use burn::train::logger::InMemoryMetricLogger;
use burn::train::*;
use burn_convkit::nn::*;
use burn_convkit::sparse::{Grid, PoolMode, Sites, SparseTensor};
use burn_convkit::{Activation, ConvkitAutodiffBackend, ConvkitBackend};

use crate::support::*;

type Trained = Autodiff<Flex>;

/// A model whose loss is a sum over the items that it is given by number.
trait Loss<B: Backend>: Module<B> {
    fn loss(&self, item: usize) -> Tensor<B, 1>;
}

#[derive(Module, Debug)]
struct Dense<B: Backend> {
    conv: Conv3d<B>,
    norm: GroupNorm<B>,
    filter: RowConv<B>,
}

impl<B: ConvkitBackend> Loss<B> for Dense<B> {
    fn loss(&self, item: usize) -> Tensor<B, 1> {
        let features = self.norm.forward(self.conv.forward(random([1, 2, 4, 5, 4 + item])));
        (self.filter.forward(features.flatten::<3>(2, 4)) - 1.0).square().mean()
    }
}

#[derive(Module, Debug)]
struct Sparse<B: Backend> {
    conv: SparseConv<B>,
    pool: SparsePool,
    head: SparseConv<B>,
}

impl<B: ConvkitBackend> Loss<B> for Sparse<B> {
    fn loss(&self, item: usize) -> Tensor<B, 1> {
        let coordinates: Vec<i32> =
            (0..20).flat_map(|site| [0, site / 3, site * (item as i32 + 2) % 7]).collect();
        let cloud =
            SparseTensor::new(Sites::new(&coordinates, Grid::new(2)).unwrap(), random([20, 2]))
                .unwrap();
        let pooled = self.pool.forward(&self.conv.forward(&cloud).unwrap()).unwrap();
        (self.head.forward(&pooled).unwrap().features() - 1.0).square().mean()
    }
}

macro_rules! learnable {
    ($($model:ident),+) => {$(
        impl<B: ConvkitAutodiffBackend> TrainStep for $model<B> {
            type Input = Vec<usize>;
            type Output = ();

            fn step(&self, items: Vec<usize>) -> TrainOutput<()> {
                let losses = Tensor::cat(items.into_iter().map(|item| self.loss(item)).collect(), 0);
                TrainOutput::new(self, losses.sum().backward(), ())
            }
        }

        impl<B: ConvkitBackend> InferenceStep for $model<B> {
            type Input = Vec<usize>;
            type Output = ();

            fn step(&self, _: Vec<usize>) {}
        }
    )+};
}
learnable!(Dense, Sparse);

struct Numbers<B>(PhantomData<B>);

impl<B: Backend> Batcher<B, usize, Vec<usize>> for Numbers<B> {
    fn batch(&self, items: Vec<usize>, _: &B::Device) -> Vec<usize> {
        items
    }
}

/// Two devices with half of the items each must end where one with all of them does, and lower.
fn assert_two_devices_match_one<M>(model: M)
where
    M: AutodiffModule<Trained, InnerModule: Loss<Flex> + InferenceStep<Input = Vec<usize>>>,
    M: TrainStep<Input = Vec<usize>> + std::fmt::Display + 'static,
{
    let losses = |model: &M::InnerModule| {
        (0..4).flat_map(|item| values(model.loss(item))).collect::<Vec<_>>()
    };
    // This also fixes the lazy initial weights, before the model is cloned.
    let before = losses(&model.valid());
    let [one, two] = [1, 2].map(|devices| {
        let items = || InMemDataset::new(vec![0, 1, 2, 3]);
        let train = DataLoaderBuilder::new(Numbers::<Trained>(PhantomData))
            .batch_size(4 / devices)
            .build(items());
        let test =
            DataLoaderBuilder::new(Numbers::<Flex>(PhantomData)).batch_size(4).build(items());
        let strategy = ExecutionStrategy::multi(
            vec![Default::default(); devices],
            MultiDeviceOptim::OptimMainDevice,
        );
        let training = SupervisedTraining::new(".", train, test)
            .with_application_logger(None)
            .with_metric_logger(InMemoryMetricLogger::new())
            .with_training_strategy(TrainingStrategy::Default(strategy))
            .num_epochs(10);
        losses(&training.launch(Learner::new(model.clone(), SgdConfig::new().init(), 0.02)).model)
    });
    assert_close(&two, &one, 1e-5);
    assert!(
        two.iter().zip(&before).all(|(after, before)| *after < 0.8 * before),
        "{before:?} {two:?}"
    );
}

#[test]
fn a_dense_model_trains_on_two_devices() {
    let device = Default::default();
    assert_two_devices_match_one(Dense {
        conv: Conv3dConfig::new([2, 4], [3; 3]).init(&device),
        norm: GroupNormConfig::new(2, 4).with_activation(Activation::Silu).init(&device),
        filter: RowConvConfig::new(4, 3).with_layout(RowLayout::ChannelsFirst).init(&device),
    });
}

#[test]
fn a_sparse_model_trains_on_two_devices() {
    let device = Default::default();
    assert_two_devices_match_one(Sparse {
        conv: SparseConvConfig::new([2, 4], [3; 2]).init(&device),
        pool: SparsePoolConfig::new(PoolMode::Average, [2; 2]).with_stride([2; 2]).init(),
        head: SparseConvConfig::new([4, 1], [3; 2]).with_bias(true).init(&device),
    });
}
