//! What a finished run prints and writes.

use anyhow::Result;

use super::out_folder::OutFolder;

pub(super) const SUMMARY_FILE: &str = "summary.json";

/// The end of a run, in the process that prints and writes.
pub struct Outcome {
    pub(super) out: Option<OutFolder>,
    pub(super) step_ms: f64,
    pub(super) loading_ms: Option<f64>,
    pub(super) all_reduce_ms: Option<f64>,
}

impl Outcome {
    /// Prints the median step time and the test scores, and writes them to `summary.json`.
    pub fn report(&mut self, scores: &[(&str, f64)]) -> Result<()> {
        let printed: Vec<_> =
            scores.iter().map(|(name, score)| format!("{name} {score:.3}")).collect();
        let all_reduce =
            self.all_reduce_ms.map(|ms| format!(" (all-reduce {ms:.1} ms)")).unwrap_or_default();
        let loading =
            self.loading_ms.map(|ms| format!(", mean loading {ms:.0} ms")).unwrap_or_default();
        println!(
            "median step {:.0} ms{all_reduce}{loading}, test {}",
            self.step_ms,
            printed.join(", ")
        );
        let mut entries = scores.to_vec();
        entries.push(("step_ms", self.step_ms));
        entries.extend(self.loading_ms.map(|ms| ("loading_ms", ms)));
        entries.extend(self.all_reduce_ms.map(|ms| ("all_reduce_ms", ms)));
        let summary = serde_json::Value::from_iter(entries);
        self.save(SUMMARY_FILE, || Ok(format!("{summary:#}\n").into_bytes()))
    }

    /// Makes and writes one of the plan's `results`, if the run has a folder.
    pub fn save(&mut self, name: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let Some(out) = &mut self.out else { return Ok(()) };
        out.save(&[(name, &make()?)])
    }
}

/// Whether a score, of which 1 is perfect, has come less than a tenth of the way from a blind guess's.
pub fn is_near_guessing(score: f64, guess: f64) -> bool {
    score - guess < 0.1 * (1.0 - guess)
}
