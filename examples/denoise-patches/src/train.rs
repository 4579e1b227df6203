//! Training and restoring.

use std::num::{NonZeroU8, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn_convkit::ConvkitBackend;
use convkit_harness::{Job, Steps, cosine_decay, create_folder};
use fastrand::Rng;

use crate::model::{Denoiser, PATCH, patches};
use crate::picture;

const LEARNING_RATE: f64 = 5e-3;
/// A step takes the patches of this many crops, each this many pixels across.
const CROPS: usize = 8;
const CROP: usize = 24;

#[derive(clap::Args)]
pub struct Train {
    /// A PNG or JPEG image, instead of a generated one.
    image: Option<PathBuf>,
    /// Where to write noisy.png, restored.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The standard deviation of the noise, out of 255.
    #[arg(long, default_value = "25")]
    noise: NonZeroU8,
    /// Each trains on a few crops of the clean image, under fresh noise.
    #[arg(long, default_value = "1500")]
    steps: NonZeroUsize,
    /// Of the initial weights, the crops and the noise.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let mut rng = Rng::with_seed(self.seed);
        let clean = match &self.image {
            Some(path) => picture::read::<B>(path, device)?,
            None => picture::generate(&mut rng, device),
        };
        let [_, _, height, width] = clean.dims();
        ensure!(
            height.min(width) >= PATCH,
            "the image is {width}x{height} pixels, but a patch is {PATCH}x{PATCH}"
        );
        let files =
            self.out.as_ref().map(|out| ["noisy.png", "restored.png"].map(|name| out.join(name)));
        if let Some(source) = self.image.as_ref().map(|path| path.canonicalize()).transpose()? {
            let is_source = |path: &PathBuf| path.canonicalize().is_ok_and(|path| path == source);
            ensure!(
                !files.iter().flatten().any(is_source),
                "the results would overwrite {}; choose another --out",
                source.display()
            );
        }
        self.out.as_deref().map(create_folder).transpose()?;

        B::seed(device, self.seed);
        let noisy = picture::quantised(self.with_noise(clean.clone()));
        let (net, steps) = self.learn(&clean, &mut rng)?;
        let restored = picture::quantised(net.restore(noisy.clone()));
        let [before, after] =
            [&noisy, &restored].map(|image| picture::psnr(image.clone(), clean.clone()));
        steps.finish(&[("noisy_psnr", before), ("restored_psnr", after)], self.out.as_deref())?;
        files
            .iter()
            .flatten()
            .zip([noisy, restored])
            .try_for_each(|(path, image)| picture::write(path, image))
    }
}

impl Train {
    fn with_noise<B: Backend, const D: usize>(&self, clean: Tensor<B, D>) -> Tensor<B, D> {
        let deviation = f64::from(self.noise.get()) / 255.0;
        (clean.random_like(Distribution::Normal(0.0, deviation)) + clean).clamp(0.0, 1.0)
    }

    fn learn<B: ConvkitBackend>(
        &self,
        clean: &Tensor<B, 4>,
        rng: &mut Rng,
    ) -> Result<(Denoiser<B>, Steps)> {
        let [_, channels, height, width] = clean.dims();
        let count = self.steps.get();
        let rows = CROP.min(height);
        let columns = CROP.min(width);
        let mut net = Denoiser::<Autodiff<B>>::new(channels, &clean.device());
        let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
        let mut steps = Steps::new(count, count.div_ceil(10))?;
        for step in 0..count {
            net = steps.run(|| {
                let crop = |_| {
                    clean.clone().narrow(2, rng.usize(..=height - rows), rows).narrow(
                        3,
                        rng.usize(..=width - columns),
                        columns,
                    )
                };
                let crops = Tensor::cat((0..CROPS).map(crop).collect(), 0);
                let [given, wanted] = [self.with_noise(crops.clone()), crops]
                    .map(|crops| Tensor::from_inner(patches(crops, 2)));
                // In grey levels squared, so that the progress bar has digits to show.
                let loss = ((net.forward(given) - wanted) * 255.0).square().mean();
                let grads = GradientsParams::from_grads(loss.backward(), &net);
                Ok((optimizer.step(LEARNING_RATE * cosine_decay(step, count), net, grads), loss))
            })?;
        }
        Ok((net.valid(), steps))
    }
}
