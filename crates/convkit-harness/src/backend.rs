//! The `--backend` option.

use anyhow::Result;
use burn::backend::{Flex, NdArray};
use burn_convkit::ConvkitBackend;
use clap::{Args, CommandFactory, FromArgMatches, Parser};

/// Work that is generic over the backend.
pub trait Job {
    /// What the work returns.
    type Output;

    /// Does the work on `device`.
    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<Self::Output>;
}

/// A backend named on the command line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum BackendChoice {
    /// The CPU, through ndarray.
    Ndarray,
    /// The CPU; Burn's own operators are faster here than on ndarray.
    #[default]
    Flex,
    /// A GPU. Needs `--features wgpu`.
    Wgpu,
    /// An NVIDIA GPU. Needs `--features cuda`.
    Cuda,
}

/// The `main` of an example whose options are those of `J`, and `--backend`.
pub fn run_example<J: Job<Output = ()> + Args>(about: &'static str) -> Result<()> {
    #[derive(Parser)]
    struct Arguments<J: Args> {
        #[command(flatten)]
        job: J,
        #[arg(long, value_enum, default_value_t)]
        backend: BackendChoice,
    }
    let Arguments::<J> { job, backend } =
        Arguments::from_arg_matches(&Arguments::<J>::command().about(about).get_matches())?;
    burn_convkit::keep_freed_memory();
    backend.run(job)
}

impl BackendChoice {
    /// Runs `job` on this backend's default device.
    pub fn run<J: Job>(self, job: J) -> Result<J::Output> {
        match self {
            Self::Ndarray => job.run::<NdArray>(&Default::default()),
            Self::Flex => job.run::<Flex>(&Default::default()),
            #[cfg(feature = "wgpu")]
            Self::Wgpu => job.run::<burn::backend::Wgpu>(&wgpu_device()),
            #[cfg(not(feature = "wgpu"))]
            Self::Wgpu => Err(not_built("wgpu")),
            #[cfg(feature = "cuda")]
            Self::Cuda => job.run::<burn::backend::Cuda>(&cuda_device()?),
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

/// Names the adapter, since a software one is easily mistaken for a slow GPU.
#[cfg(feature = "wgpu")]
fn wgpu_device() -> burn::backend::wgpu::WgpuDevice {
    use burn::backend::wgpu::{WgpuDevice, graphics::AutoGraphicsApi, init_setup};
    let device = WgpuDevice::default();
    let adapter = init_setup::<AutoGraphicsApi>(&device, Default::default()).adapter.get_info();
    eprintln!("adapter: {} ({:?}, {:?})", adapter.name, adapter.device_type, adapter.backend);
    device
}

#[cfg(feature = "cuda")]
fn cuda_device() -> Result<burn::backend::cuda::CudaDevice> {
    let device = burn::backend::cuda::CudaDevice::default();
    eprintln!("adapter: {}", cudarc::driver::CudaContext::new(device.index)?.name()?);
    Ok(device)
}

#[cfg(not(all(feature = "wgpu", feature = "cuda")))]
fn not_built(feature: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this program was built without {feature}; build it with `--features {feature}`"
    )
}
