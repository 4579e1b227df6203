//! Training and restoring.

use std::num::{NonZeroU8, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::tensor::Distribution;
use burn_convkit::ConvkitBackend;
use burn_convkit::parallel::Alone;
use convkit_harness::{Job, Outcome, Plan, Recipe, Run, cosine_decay, is_same_file, rng_of};
use fastrand::Rng;

use crate::model::{Denoiser, PATCH, patches};
use crate::picture;

const LEARNING_RATE: f64 = 5e-3;
/// A step takes the patches of this many crops, each this many pixels across.
const CROPS: usize = 8;
const CROP: usize = 24;
const PICTURE_FILES: [&str; 2] = ["noisy.png", "restored.png"];

#[derive(clap::Args)]
pub struct Train {
    /// A PNG or JPEG image, instead of a generated one.
    image: Option<PathBuf>,
    /// Where to write the weights and a checkpoint, then noisy.png, restored.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one.
    #[arg(long, requires = "out")]
    resume: bool,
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
        let clean = match &self.image {
            Some(path) => picture::read::<B>(path, device)?,
            None => picture::generate(&mut Rng::with_seed(self.seed), device),
        };
        let [_, _, height, width] = clean.dims();
        ensure!(
            height.min(width) >= PATCH,
            "the image is {width}x{height} pixels, but a patch is {PATCH}x{PATCH}"
        );
        if let (Some(image), Some(out)) = (&self.image, &self.out) {
            ensure!(
                !PICTURE_FILES.iter().any(|name| is_same_file(&out.join(name), image)),
                "the results would overwrite {}; choose another --out",
                image.display()
            );
        }

        B::seed(device, self.seed);
        let noisy = picture::quantised(self.with_noise(clean.clone()));
        let (net, mut outcome) = self.learn(&clean)?;
        let restored = picture::quantised(net.restore(noisy.clone()));
        let [before, after] =
            [&noisy, &restored].map(|image| picture::psnr(image.clone(), clean.clone()));
        outcome.report(&[("noisy_psnr", before), ("restored_psnr", after)])?;
        if after <= before {
            println!(
                "warning: the network learned nothing: the noisy image is as good; train for more --steps"
            );
        }
        let mut pictures = PICTURE_FILES.into_iter().zip([noisy, restored]);
        pictures.try_for_each(|(name, image)| outcome.save(name, || picture::png(image)))
    }
}

impl Train {
    fn with_noise<B: Backend, const D: usize>(&self, clean: Tensor<B, D>) -> Tensor<B, D> {
        let deviation = f64::from(self.noise.get()) / 255.0;
        (clean.random_like(Distribution::Normal(0.0, deviation)) + clean).clamp(0.0, 1.0)
    }

    fn learn<B: ConvkitBackend>(&self, clean: &Tensor<B, 4>) -> Result<(Denoiser<B>, Outcome)> {
        let device = clean.device();
        let net = Denoiser::<Autodiff<B>>::new(clean.dims()[1], &device);
        let mut run = Run::start(self.plan(clean), net, &mut Alone, &device)?;
        for step in run.steps.done()..self.steps.get() {
            let mut rng = rng_of(self.seed, step);
            B::seed(&device, rng.u64(..));
            let rate = LEARNING_RATE * cosine_decay(step, self.steps.get());
            run.step(&mut Alone, rate, 1, [crops(clean, &mut rng)], |net, crops| {
                let [given, wanted] = [self.with_noise(crops.clone()), crops]
                    .map(|crops| Tensor::from_inner(patches(crops, 2)));
                // In grey levels squared, so that the progress bar has digits to show.
                Ok(((net.forward(given) - wanted) * 255.0).square().mean())
            })?;
        }
        run.finish().context("a process that is alone has the result")
    }

    fn plan<B: Backend>(&self, clean: &Tensor<B, 4>) -> Plan<'_> {
        let recipe = Recipe::new("denoise-patches")
            .with("an image of", format!("{:?}", clean.dims()))
            .with_checksum("pixels", clean.to_data().iter::<f32>())
            .with("--noise", self.noise)
            .with("--seed", self.seed);
        Plan {
            out: self.out.as_deref(),
            resume: self.resume,
            recipe,
            steps: self.steps.get(),
            steps_per_epoch: self.steps.get().div_ceil(10),
            adam: AdamConfig::new().with_epsilon(1e-8),
            config: None,
            results: &PICTURE_FILES,
        }
    }
}

fn crops<B: Backend>(image: &Tensor<B, 4>, rng: &mut Rng) -> Tensor<B, 4> {
    let [_, _, height, width] = image.dims();
    let rows = CROP.min(height);
    let columns = CROP.min(width);
    let crop = |_| {
        let strip = image.clone().narrow(2, rng.usize(..=height - rows), rows);
        strip.narrow(3, rng.usize(..=width - columns), columns)
    };
    Tensor::cat((0..CROPS).map(crop).collect(), 0)
}
