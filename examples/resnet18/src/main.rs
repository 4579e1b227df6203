//! Classifies an image with ResNet-18 or ResNet-50, on burn-convkit's fused layers and on Burn's.

#![recursion_limit = "256"]

mod hub;
mod model;
mod photo;
mod units;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use burn::prelude::*;
use burn::tensor::activation::softmax;
use burn_convkit::ConvkitBackend;
use clap::Parser;
use convkit_harness::{BackendChoice, Job};

use model::{Architecture, ResNet};
use units::{Fused, Plain, Unit};

const TOLERANCE: f32 = 1e-3;

/// Prints the top five classes of an image, and the time beside the same model on Burn's layers.
#[derive(Parser)]
struct Arguments {
    /// A PNG or JPEG file.
    image: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    model: Architecture,
    /// Safetensors or a file of torch.save, in timm's or torchvision's naming. Default: timm's
    /// a1_in1k weights of the model, downloaded from huggingface.co.
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Class names, one a line. Default: ImageNet's for downloaded weights, otherwise numbers.
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    backend: BackendChoice,
}

impl Job for &Arguments {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let image = photo::read::<B>(&self.image, device)?;
        let weights =
            self.weights.clone().map_or_else(|| hub::weights(self.model.repository()), Ok)?;
        let labels = match (&self.labels, &self.weights) {
            (Some(path), _) => hub::read(path)?.lines().map(str::to_owned).collect(),
            (None, None) => hub::imagenet_labels()?,
            (None, Some(_)) => Vec::new(),
        };

        let (logits, ours_ms) = classify::<B, Fused<B>>(self.model, &weights, &image)?;
        let (burn_logits, burn_ms) = classify::<B, Plain<B>>(self.model, &weights, &image)?;

        let mut ranked: Vec<(usize, f32)> =
            softmax(logits.clone(), 1).into_data().iter().enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (class, probability) in &ranked[..5] {
            println!(
                "{:6.2}%  class {class:<3}  {}",
                100.0 * probability,
                labels.get(*class).map_or("", String::as_str)
            );
        }
        println!("burn-convkit {ours_ms:.1} ms, Burn {burn_ms:.1} ms ({:.1}x)", burn_ms / ours_ms);

        let differences: Vec<f32> = (logits - burn_logits).abs().into_data().iter().collect();
        println!(
            "largest logit difference {:.1e}",
            differences.iter().copied().fold(0.0, f32::max)
        );
        ensure!(
            differences.iter().all(|&difference| difference < TOLERANCE),
            "the logits differ by {TOLERANCE} or more"
        );
        Ok(())
    }
}

/// The logits, and the median time in milliseconds.
fn classify<B: Backend, U: Unit<B>>(
    architecture: Architecture,
    weights: &Path,
    image: &Tensor<B, 4>,
) -> Result<(Tensor<B, 2>, f64)> {
    let net = ResNet::<B, U>::load(architecture, weights, &image.device())?;
    let ms = convkit_reference::median_ms(Duration::from_secs(1), || {
        drop(net.forward(image.clone()).into_data())
    });
    Ok((net.forward(image.clone()), ms))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    arguments.backend.run(&arguments)
}
