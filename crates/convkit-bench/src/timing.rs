//! What is timed, and how.

use std::any::Any;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use burn::prelude::*;
use rayon::prelude::*;

#[derive(Clone, Copy)]
pub enum Pass {
    /// Sparse sites from raw coordinates, their kernel map, and one call.
    Cold,
    /// One call.
    Forward,
    /// One call under `Autodiff`, then the gradients of input, weight and any bias.
    Train,
    /// What a sparse training step pays: `Train` from raw coordinates, so with the sites, the
    /// kernel map and the reversed map that the input's gradient needs.
    ColdTrain,
}

impl Pass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Forward => "forward",
            Self::Train => "train",
            Self::ColdTrain => "cold-train",
        }
    }

    pub fn has_gradients(self) -> bool {
        matches!(self, Self::Train | Self::ColdTrain)
    }

    pub fn builds_map(self) -> bool {
        matches!(self, Self::Cold | Self::ColdTrain)
    }
}

/// What one forward call has to do at least.
#[derive(Clone, Copy)]
pub enum Work {
    /// Of the direct algorithm.
    Flops(f64),
    /// Read and written. The backward pass moves as many.
    Bytes(f64),
    /// Read and written, by an operator whose backward pass also reads its input of `input` bytes.
    BytesAndInput { forward: f64, input: f64 },
}

impl Work {
    pub fn rate(self, pass: Pass, ms: f64) -> String {
        let unit = if matches!(self, Self::Flops(_)) { "GFLOP/s" } else { "GB/s" };
        format!("{:.0} {unit:7}", 1e-6 * self.amount(pass) / ms)
    }

    /// The least that `pass` reads and writes, if memory is what bounds it.
    pub fn bytes(self, pass: Pass) -> Option<f64> {
        (!matches!(self, Self::Flops(_))).then(|| self.amount(pass))
    }

    fn amount(self, pass: Pass) -> f64 {
        let (forward, backward) = match self {
            Self::Flops(flops) => (flops, 2.0 * flops),
            Self::Bytes(bytes) => (bytes, bytes),
            Self::BytesAndInput { forward, input } => (forward, forward + input),
        };
        if pass.has_gradients() { forward + backward } else { forward }
    }
}

/// The time of a plain copy on all the CPU's threads, which reads and writes `bytes` in all.
pub fn copy_ms(bytes: f64) -> f64 {
    const CHUNK: usize = 256 << 10;
    const PAGE: usize = 4 << 10;
    // Some processors copy many times slower to a place that is a few bytes further into its page.
    let len = (bytes as usize / 2).next_multiple_of(PAGE);
    let mut buffer = vec![1u8; 2 * len];
    let (source, copy) = buffer.split_at_mut(len);
    convkit_reference::median_ms(Duration::from_millis(200), || {
        let chunks = black_box(&mut *copy).par_chunks_mut(CHUNK).zip(source.par_chunks(CHUNK));
        chunks.for_each(|(copy, source)| copy.copy_from_slice(source));
    })
}

/// The same on any device: one elementwise kernel on as many values as `bytes` hold in f32.
pub fn device_copy_ms<B: Backend>(bytes: f64, timer: &Timer<B>) -> Result<f64> {
    // Whole vectors, so that the backend takes its widest loads.
    let len = (bytes as usize / 2 / size_of::<f32>()).next_multiple_of(16);
    let source = Tensor::<B, 1>::ones([len], timer.device);
    timer.median_ms(|| Box::new(-source.clone()))
}

/// Starts a pass and returns its results, which a lazy backend must then compute.
pub type Operator = Box<dyn Fn(Pass) -> Box<dyn Any>>;

/// One workload, ready to run.
pub struct Subject {
    pub passes: &'static [Pass],
    pub ours: Operator,
    /// If Burn has the operator.
    pub burn: Option<Operator>,
    pub work: Work,
}

pub struct Timer<'a, B: Backend> {
    pub device: &'a B::Device,
    /// Calls between two waits for the device. A GPU overlaps them with their launches.
    queue: usize,
    /// For the calls of one median.
    pub budget: Duration,
}

impl<'a, B: Backend> Timer<'a, B> {
    pub fn new(device: &'a B::Device, queue: NonZeroUsize) -> Self {
        Self { device, queue: queue.get(), budget: Duration::from_millis(400) }
    }

    /// Starts the call with this place in the queue.
    fn start(&self, index: usize, call: impl Fn() -> Box<dyn Any>) -> Box<dyn Any> {
        if index > 0 {
            // Fusion would merge the calls, and read their shared input once. Seeding makes it
            // launch what it holds, and is the only way to do so without waiting for the device.
            B::seed(self.device, 0);
        }
        call()
    }

    /// Of one call.
    pub fn median_ms(&self, call: impl Fn() -> Box<dyn Any>) -> Result<f64> {
        /// Some of Burn's CPU operators take longer than so many budgets, and are then timed just once.
        const SLOW_BUDGETS: u32 = 5;
        let mut synced = Ok(());
        let mut finish = || {
            let results: Vec<_> = (0..self.queue).map(|index| self.start(index, &call)).collect();
            synced = std::mem::replace(&mut synced, Ok(())).and(B::sync(self.device));
            drop(results);
        };
        // The first call may compile or tune kernels.
        finish();
        let start = Instant::now();
        finish();
        let ms = match start.elapsed() {
            once if once > SLOW_BUDGETS * self.budget => once.as_secs_f64() * 1e3,
            _ => convkit_reference::median_ms(self.budget, finish),
        };
        synced
            .map(|()| ms / self.queue as f64)
            .map_err(|error| anyhow!("the device failed: {error}"))
    }
}

#[test]
fn calls_are_queued_in_whole_batches() {
    let device = Default::default();
    let mut timer = Timer::<burn::backend::Flex>::new(&device, NonZeroUsize::new(7).unwrap());
    timer.budget = Duration::ZERO;
    let calls = std::cell::Cell::new(0);
    let call = || -> Box<dyn Any> {
        calls.set(calls.get() + 1);
        Box::new(())
    };
    timer.median_ms(call).unwrap();
    assert!(calls.get() > 0 && calls.get() % 7 == 0, "{} calls", calls.get());
}
