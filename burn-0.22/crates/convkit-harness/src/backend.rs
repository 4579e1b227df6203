//! The `--backend` option.

use anyhow::Result;
use burn::prelude::*;

/// Work for any device.
pub trait Job {
    /// What the work returns.
    type Output;

    /// Does the work on `device`.
    fn run(self, device: &Device) -> Result<Self::Output>;
}

/// A backend named on the command line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendChoice {
    /// The CPU.
    #[default]
    Flex,
    /// A GPU. Needs `--features wgpu`.
    Wgpu,
    /// An NVIDIA GPU. Needs `--features cuda`.
    Cuda,
}

impl BackendChoice {
    /// Runs `job` on this backend's default device.
    pub fn run<J: Job>(self, job: J) -> Result<J::Output> {
        let device = self.device()?;
        // A software adapter is easily mistaken for a slow GPU.
        #[cfg(any(feature = "wgpu", feature = "cuda"))]
        if let Some(identity) = device.identity() {
            eprintln!("adapter: {}", identity.name);
        }
        job.run(&device)
    }

    fn device(self) -> Result<Device> {
        match self {
            Self::Flex => Ok(Device::flex()),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Ok(Device::wgpu(DeviceKind::DefaultDevice)),
            #[cfg(not(feature = "wgpu"))]
            Self::Wgpu => Err(not_built("wgpu")),
            #[cfg(feature = "cuda")]
            Self::Cuda => Ok(Device::cuda(0)),
            #[cfg(not(feature = "cuda"))]
            Self::Cuda => Err(not_built("cuda")),
        }
    }
}

/// Lets the GPU kernels round the factors of f32 products to TF32, in the whole process.
#[cfg(any(feature = "wgpu", feature = "cuda"))]
pub fn allow_tf32() -> Result<()> {
    burn_convkit::gpu::allow_tf32(true);
    Ok(())
}

/// Fails, since only the GPU kernels have TF32.
#[cfg(not(any(feature = "wgpu", feature = "cuda")))]
pub fn allow_tf32() -> Result<()> {
    Err(not_built("cuda").context("TF32 needs a GPU"))
}

#[cfg(not(all(feature = "wgpu", feature = "cuda")))]
fn not_built(feature: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this program was built without {feature}; build it with `--features {feature}`"
    )
}
