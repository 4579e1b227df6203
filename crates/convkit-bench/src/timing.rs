//! What is timed, and how.

use std::any::Any;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use burn::prelude::*;

#[derive(Clone, Copy)]
pub enum Pass {
    /// One call.
    Forward,
    /// One call under `Autodiff`, then the gradients of input and weight.
    Train,
}

impl Pass {
    pub fn name(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Train => "train",
        }
    }

    /// Its arithmetic, in forward calls.
    pub fn products(self) -> f64 {
        match self {
            Self::Forward => 1.0,
            Self::Train => 3.0,
        }
    }
}

/// Starts a pass and returns its results, which a lazy backend must then compute.
pub type Operator = Box<dyn Fn(Pass) -> Box<dyn Any>>;

/// One workload, ready to run.
pub struct Subject {
    pub ours: Operator,
    pub burn: Operator,
    /// Of one direct forward call.
    pub flops: f64,
}

pub struct Timer<'a, B: Backend> {
    device: &'a B::Device,
}

impl<'a, B: Backend> Timer<'a, B> {
    pub fn new(device: &'a B::Device) -> Self {
        Self { device }
    }

    pub fn median_ms(&self, call: impl Fn() -> Box<dyn Any>) -> Result<f64> {
        /// Some of Burn's CPU operators take longer than this, and are then timed just once.
        const VERY_SLOW: Duration = Duration::from_secs(2);
        let mut synced = Ok(());
        let mut finish = || {
            let results = call();
            synced = std::mem::replace(&mut synced, Ok(())).and(B::sync(self.device));
            drop(results);
        };
        // The first call may compile or tune kernels.
        finish();
        let start = Instant::now();
        finish();
        let ms = match start.elapsed() {
            once if once > VERY_SLOW => once.as_secs_f64() * 1e3,
            _ => convkit_reference::median_ms(Duration::from_millis(400), finish),
        };
        synced.map(|()| ms).map_err(|error| anyhow!("the device failed: {error}"))
    }
}
