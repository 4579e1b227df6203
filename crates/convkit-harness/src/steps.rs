//! The progress and the pace of a training run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use burn::prelude::*;
use indicatif::{ProgressBar, ProgressStyle};

use crate::replace_file;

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

    /// Runs a step, which returns the updated model and its loss. Fails if that is not finite.
    pub fn run<B: Backend, M>(
        &mut self,
        step: impl FnOnce() -> Result<(M, Tensor<B, 1>)>,
    ) -> Result<M> {
        let start = Instant::now();
        let (model, loss) = step()?;
        B::sync(&loss.device())?;
        self.times.push(start.elapsed());

        let (loss, done): (f64, _) = (loss.into_scalar().elem(), self.times.len());
        ensure!(loss.is_finite(), "the loss became {loss} in step {done}");
        self.bar.set_message(format!("loss {loss:.3}"));
        self.bar.inc(1);
        self.losses.push(loss);
        if self.losses.len() == self.report_every {
            let mean = self.losses.drain(..).sum::<f64>() / self.report_every as f64;
            self.bar.suspend(|| println!("step {done}: mean loss {mean:.3}"));
        }
        Ok(model)
    }

    /// Prints the median step time and a test score, and writes both to `out/summary.json`.
    pub fn finish(mut self, score_name: &str, score: f64, out: Option<&Path>) -> Result<()> {
        self.bar.finish_and_clear();
        self.times.sort();
        let step_ms = self.times[self.times.len() / 2].as_secs_f64() * 1e3;
        println!("median step {step_ms:.0} ms, test {score_name} {score:.3}");
        let Some(out) = out else { return Ok(()) };
        let summary = serde_json::json!({ "step_ms": step_ms, score_name: score });
        replace_file(&out.join("summary.json"), |path| {
            Ok(std::fs::write(path, format!("{summary:#}\n"))?)
        })
    }
}
