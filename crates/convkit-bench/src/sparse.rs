//! Sparse workloads.

use std::any::Any;
use std::path::Path;

use anyhow::Result;
use burn::prelude::*;
use burn_convkit::sparse::{Grid, KernelMap, PoolMode, Sites, SparseError, Window};
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::backward_from;
use convkit_workloads::layer::Sparse;
use convkit_workloads::scan::COLUMNS;

use crate::operator::{bytes, leaf, random};
use crate::scans::coordinates;
use crate::timing::{Pass, Subject, Work};

pub fn subject<B: ConvkitBackend>(
    sparse: &Sparse,
    convolve: bool,
    scans: Option<&Path>,
    device: &B::Device,
) -> Result<Subject> {
    let coordinates = coordinates(&sparse.scan, scans)?;
    let channels = sparse.channels;
    let input = [coordinates.len() / COLUMNS, channels];
    let window = Window::new([sparse.kernel; 3]).with_stride([sparse.stride; 3]);
    // New sites each time, because sites keep the maps that were found for them.
    let find_map = move || -> Result<_, SparseError> {
        let sites = Sites::new(&coordinates, Grid::new(3))?;
        if convolve {
            KernelMap::conv(&sites, &window, None)
        } else {
            KernelMap::pool(&sites, &window, None)
        }
    };
    let map = find_map()?;
    let output = [map.output_rows(), channels];

    let layer = Layer::<B> {
        features: random(input, device),
        weight: convolve.then(|| random([sparse.kernel.pow(3), channels, channels], device)),
        output_grad: random(output, device),
    };
    let work = match convolve {
        true => Work::Flops(2.0 * (map.pair_count() * channels * channels) as f64),
        false => Work::Bytes(bytes([&input, &output])),
    };
    let ours = move |pass: Pass| {
        let new_map = pass.builds_map().then(|| find_map().expect("found before"));
        let map = new_map.as_ref().unwrap_or(&map);
        if pass.has_gradients() { layer.train(map) } else { layer.forward(map) }
    };
    Ok(Subject {
        passes: &[Pass::Cold, Pass::Forward, Pass::Train, Pass::ColdTrain],
        ours: Box::new(ours),
        burn: None,
        work,
    })
}

/// A convolution if it has a weight, otherwise an average pool.
struct Layer<B: Backend> {
    features: Tensor<B, 2>,
    weight: Option<Tensor<B, 3>>,
    output_grad: Tensor<B, 2>,
}

impl<B: ConvkitBackend> Layer<B> {
    fn forward(&self, map: &KernelMap) -> Box<dyn Any> {
        Box::new(apply(self.features.clone(), map, self.weight.clone()))
    }

    fn train(&self, map: &KernelMap) -> Box<dyn Any> {
        let features = leaf(self.features.clone());
        let weight = self.weight.clone().map(leaf);
        let output = apply(features.clone(), map, weight.clone());
        let values = output.clone().inner();
        let grads = backward_from(output, self.output_grad.clone());
        Box::new((values, features.grad(&grads), weight.map(|weight| weight.grad(&grads))))
    }
}

fn apply<B: ConvkitBackend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    weight: Option<Tensor<B, 3>>,
) -> Tensor<B, 2> {
    let result = match weight {
        Some(weight) => ops::sparse_conv(features, map, weight, None),
        None => ops::sparse_pool(features, map, PoolMode::Average),
    };
    result.unwrap_or_else(|error| panic!("{error}"))
}
