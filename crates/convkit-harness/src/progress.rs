//! The progress bar of every long piece of work.

use indicatif::{ProgressBar, ProgressStyle};

/// Counts to `count` of these `units`. It shows only on a terminal, and goes when it is dropped.
pub fn progress_bar(count: usize, units: &str) -> ProgressBar {
    let template = format!("{{bar:40}} {{pos}}/{{len}} {units}, {{eta}} left {{msg}}");
    let style = ProgressStyle::with_template(&template).expect("a valid template");
    ProgressBar::new(count as u64).with_style(style)
}
