//! Sparse workloads.

use std::any::Any;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::Distribution;
use burn_convkit::sparse::{Grid, KernelMap, PoolMode, Sites, SparseError, Window};
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::backward_from;
use convkit_reference::Rng;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use crate::timing::{Pass, Subject, Work};

#[derive(Deserialize)]
pub struct Sparse {
    scan: String,
    channels: usize,
    kernel: usize,
    stride: usize,
    /// Generates a scan of about this many voxels, whatever `scan` says.
    voxels: Option<usize>,
}

/// A convolution if it has a weight, otherwise an average pool.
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

impl Sparse {
    pub fn subject<B: ConvkitBackend>(
        &self,
        convolve: bool,
        scans: Option<&Path>,
        device: &B::Device,
    ) -> Result<Subject> {
        let coordinates = match (self.voxels, scans) {
            (None, Some(path)) => read_scan(path, &self.scan)
                .with_context(|| format!("cannot read {}", path.display()))?,
            (voxels, _) => generate_scan(voxels.unwrap_or(if self.scan == "survey" {
                380_000
            } else {
                28_000
            })),
        };
        let (rows, channels) = (coordinates.len() / 4, self.channels);
        let window = Window::new([self.kernel; 3]).with_stride([self.stride; 3]);
        let find_map = move || -> Result<_, SparseError> {
            let sites = Sites::new(&coordinates, Grid::new(3))?;
            if convolve {
                KernelMap::conv(&sites, &window, None)
            } else {
                KernelMap::pool(&sites, &window, None)
            }
        };
        let map = find_map()?;

        let uniform = Distribution::Uniform(-1.0, 1.0);
        let [features, grad] = [rows, map.output_rows()]
            .map(|rows| Tensor::<B, 2>::random([rows, channels], uniform, device));
        let weight = convolve.then(|| {
            Tensor::<B, 3>::random([self.kernel.pow(3), channels, channels], uniform, device)
        });
        let work = match convolve {
            true => Work::Flops(2.0 * (map.pair_count() * channels * channels) as f64),
            false => Work::Bytes(((rows + map.output_rows()) * channels * size_of::<f32>()) as f64),
        };
        let ours = move |pass| -> Box<dyn Any> {
            match pass {
                Pass::Cold => Box::new(apply(
                    features.clone(),
                    &find_map().expect("found before"),
                    weight.clone(),
                )),
                Pass::Forward => Box::new(apply(features.clone(), &map, weight.clone())),
                Pass::Train => {
                    let features =
                        Tensor::<Autodiff<B>, 2>::from_inner(features.clone()).require_grad();
                    let weight =
                        weight.clone().map(|weight| Tensor::from_inner(weight).require_grad());
                    let output = apply(features.clone(), &map, weight.clone());
                    let (kept, grads) =
                        (output.clone().inner(), backward_from(output, grad.clone()));
                    Box::new((
                        kept,
                        features.grad(&grads),
                        weight.map(|weight| weight.grad(&grads)),
                    ))
                }
            }
        };
        Ok(Subject {
            passes: &[Pass::Cold, Pass::Forward, Pass::Train],
            ours: Box::new(ours),
            burn: None,
            work,
        })
    }
}

fn read_scan(path: &Path, name: &str) -> Result<Vec<i32>> {
    let bytes = std::fs::read(path)?;
    let scan = SafeTensors::deserialize(&bytes)?.tensor(name)?;
    ensure!(
        scan.dtype() == Dtype::I16 && matches!(scan.shape(), [_, 4]),
        "{name} must be i16 [voxels, 4]"
    );
    Ok(scan.data().as_chunks().0.iter().map(|&value| i16::from_le_bytes(value).into()).collect())
}

/// Rough, rolling ground with gaps, in the order that a scanner sweeps it.
fn generate_scan(voxels: usize) -> Vec<i32> {
    let (mut rng, side) = (Rng::with_seed(0), (voxels as f64 / 0.7).sqrt() as i32);
    let mut coordinates = Vec::new();
    for (x, y) in (0..side).flat_map(|y| (0..side).map(move |x| (x, y))) {
        if rng.f64() < 0.7 {
            let height =
                20.0 * (f64::from(x) / 47.0).sin() * (f64::from(y) / 31.0).cos() + 1.5 * rng.f64();
            coordinates.extend([0, x, y, height.floor() as i32]);
        }
    }
    coordinates
}
