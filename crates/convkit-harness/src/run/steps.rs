//! The progress and the pace of a training run.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;

use crate::progress::progress_bar;

/// Counts and times training steps under a progress bar.
#[derive(Clone)]
pub struct Steps {
    /// Nothing in a process that prints nothing.
    bar: Option<ProgressBar>,
    done: usize,
    per_epoch: usize,
    pub(super) step_ms: Vec<f64>,
    /// Before each step, for reading its examples or waiting for a loader.
    pub(super) loading_ms: Vec<f64>,
    /// Empty in a process that is alone.
    pub(super) all_reduce_ms: Vec<f64>,
    /// Of the present epoch.
    losses: Vec<f64>,
}

impl Steps {
    /// Goes on from `done` to `count`. If `shown`, it prints the mean loss of each epoch.
    pub(super) fn new(done: usize, count: usize, per_epoch: usize, shown: bool) -> Self {
        let bar = shown.then(|| progress_bar(count, "steps").with_position(done as u64));
        bar.iter().for_each(ProgressBar::reset_eta);
        Self {
            bar,
            done,
            per_epoch,
            step_ms: Vec::new(),
            loading_ms: Vec::new(),
            all_reduce_ms: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// With those before a resumed run's start.
    pub fn done(&self) -> usize {
        self.done
    }

    /// Counts a step. Fails if its loss is not finite.
    pub fn record(&mut self, time: Duration, loss: f64) -> Result<()> {
        self.done += 1;
        ensure!(loss.is_finite(), "the loss became {loss} in step {}", self.done);
        self.step_ms.push(milliseconds(time));
        let Some(bar) = &self.bar else { return Ok(()) };
        bar.set_message(format!("(loss {loss:.3})"));
        bar.inc(1);
        self.losses.push(loss);
        if let Some(mean) = mean(&self.losses).filter(|_| self.ends_an_epoch()) {
            self.losses.clear();
            bar.suspend(|| println!("step {}: mean loss {mean:.3}", self.done));
        }
        Ok(())
    }

    pub(super) fn ends_an_epoch(&self) -> bool {
        self.done.is_multiple_of(self.per_epoch)
    }
}

pub(super) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub(super) fn median(values: &[f64]) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied()
}

/// From 1 at the first of `count` steps towards 0, for a learning rate.
pub fn cosine_decay(step: usize, count: usize) -> f64 {
    (1.0 + (std::f64::consts::PI * step as f64 / count as f64).cos()) / 2.0
}
