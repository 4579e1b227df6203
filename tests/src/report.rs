//! What passed and what failed.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};

/// The outcome of a run.
#[derive(Debug, Default)]
pub struct Report {
    /// Runs that gave the expected tensors.
    pub passed: usize,
    /// The name and the error of each that did not.
    pub failures: Vec<String>,
}

impl Report {
    pub(crate) fn record(&mut self, name: &str, run: impl FnOnce() -> Result<()>) {
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            Err(anyhow!(
                "panicked: {}",
                panic.downcast_ref::<String>().map_or("see above", String::as_str)
            ))
        });
        match outcome {
            Ok(()) => self.passed += 1,
            Err(error) => self.failures.push(format!("{name}: {error:#}")),
        }
    }
}
