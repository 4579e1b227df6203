//! The progress and the pace of a training run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use burn::prelude::*;
use indicatif::{ProgressBar, ProgressStyle};

use crate::save_bytes;

/// Times training steps under a progress bar.
pub struct Steps {
    bar: ProgressBar,
    times: Vec<Duration>,
    losses: Vec<f64>,
    report_every: usize,
}

impl Steps {
    /// Expects `count` steps, and prints the mean loss of each `report_every`.
    pub fn new(count: usize, report_every: usize) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} steps, {eta} left, {msg}")?;
        Ok(Self {
            bar: ProgressBar::new(count as u64).with_style(style),
            times: Vec::new(),
            losses: Vec::new(),
            report_every,
        })
    }

    /// Prints nothing unless `shown`.
    pub fn shown(self, shown: bool) -> Self {
        if shown { self } else { Self { bar: ProgressBar::hidden(), report_every: 0, ..self } }
    }

    /// Runs a step, which returns the updated model and its loss. Fails if that is not finite.
    pub fn run<B: Backend, M>(
        &mut self,
        step: impl FnOnce() -> Result<(M, Tensor<B, 1>)>,
    ) -> Result<M> {
        let start = Instant::now();
        let (model, loss) = step()?;
        B::sync(&loss.device())?;
        self.record(start.elapsed(), loss.into_scalar().elem())?;
        Ok(model)
    }

    /// Counts a step that has run elsewhere. Fails if its loss is not finite.
    pub fn record(&mut self, time: Duration, loss: f64) -> Result<()> {
        self.times.push(time);
        let done = self.times.len();
        ensure!(loss.is_finite(), "the loss became {loss} in step {done}");
        self.bar.set_message(format!("loss {loss:.3}"));
        self.bar.inc(1);
        self.losses.push(loss);
        if self.losses.len() == self.report_every {
            let mean = self.losses.drain(..).sum::<f64>() / self.report_every as f64;
            self.bar.suspend(|| println!("step {done}: mean loss {mean:.3}"));
        }
        Ok(())
    }

    /// Prints the median step time and the test scores, and writes them to `out/summary.json`.
    pub fn finish(mut self, scores: &[(&str, f64)], out: Option<&Path>) -> Result<()> {
        self.bar.finish_and_clear();
        self.times.sort();
        let step_ms = self.times[self.times.len() / 2].as_secs_f64() * 1e3;
        let printed: Vec<_> =
            scores.iter().map(|(name, score)| format!("{name} {score:.3}")).collect();
        println!("median step {step_ms:.0} ms, test {}", printed.join(", "));
        let Some(out) = out else { return Ok(()) };
        let summary =
            serde_json::Value::from_iter(scores.iter().copied().chain([("step_ms", step_ms)]));
        save_bytes(&out.join("summary.json"), format!("{summary:#}\n").as_bytes())
    }
}

/// From 1 at the first of `count` steps towards 0, for a learning rate.
pub fn cosine_decay(step: usize, count: usize) -> f64 {
    (1.0 + (std::f64::consts::PI * step as f64 / count as f64).cos()) / 2.0
}
