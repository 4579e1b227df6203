//! Shows a `Learner`'s steps on the examples' progress bar.

use std::sync::mpsc::Sender;
use std::time::Instant;

use anyhow::Result;
use burn::train::Interrupter;
use burn::train::metric::MetricDefinition;
use burn::train::renderer::*;
use convkit_harness::Steps;

/// Expects the loss as the only training metric.
pub struct Progress {
    steps: Result<Steps>,
    last_event: Instant,
    interrupter: Interrupter,
    finished: Sender<Result<Steps>>,
}

impl Progress {
    /// `finished` gets the steps when the renderer is closed.
    pub fn new(steps: Steps, interrupter: Interrupter, finished: Sender<Result<Steps>>) -> Self {
        Self { steps: Ok(steps), last_event: Instant::now(), interrupter, finished }
    }
}

impl MetricsRendererTraining for Progress {
    fn update_train(&mut self, state: MetricState) {
        let start = std::mem::replace(&mut self.last_event, Instant::now());
        if let (MetricState::Numeric(_, loss), Ok(steps)) = (state, &mut self.steps)
            && let Err(error) = steps.record(start.elapsed(), loss.current())
        {
            self.interrupter.stop(None);
            self.steps = Err(error);
        }
    }

    fn update_valid(&mut self, _: MetricState) {}

    fn render_train(&mut self, _: TrainingProgress, _: Vec<ProgressType>) {}

    fn render_valid(&mut self, _: TrainingProgress, _: Vec<ProgressType>) {
        self.last_event = Instant::now();
    }
}

impl MetricsRendererEvaluation for Progress {
    fn update_test(&mut self, _: EvaluationName, _: MetricState) {}

    fn render_test(&mut self, _: EvaluationProgress, _: Vec<ProgressType>) {}
}

impl MetricsRenderer for Progress {
    fn manual_close(&mut self) {
        // The receiver is gone only if its owner has already failed.
        let _ = self
            .finished
            .send(std::mem::replace(&mut self.steps, Err(anyhow::anyhow!("closed twice"))));
    }

    fn register_metric(&mut self, _: MetricDefinition) {}
}
