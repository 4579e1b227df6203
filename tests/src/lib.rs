//! Runs conformance cases through burn-convkit's public API. `tests/cases/README.md` has the format.

#![recursion_limit = "256"]

mod case;
mod columns;
mod conv;
// On Burn 0.22: #[cfg(doctest)] mod manual;
mod norm;
mod pool;
mod precision;
mod report;
mod results;
mod row;
mod sparse;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::{Job, allow_tf32, visible_files};

use case::Case;
pub use precision::Precision;
pub use report::Report;

/// Which cases to run, and how.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Conformance {
    /// A folder of `.safetensors` cases.
    pub folder: PathBuf,
    /// Runs only the cases whose file name contains this.
    #[arg(default_value = "", hide_default_value = true)]
    pub filter: String,
    /// Uses the tensor-level path instead of the kernels.
    #[arg(long)]
    pub generic: bool,
    /// The number type to compute in.
    #[arg(long, value_enum, default_value_t)]
    pub dtype: Precision,
}

impl Job for &Conformance {
    type Output = Report;

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<Report> {
        let dtype = self.dtype.dtype();
        ensure!(B::supports_dtype(device, dtype), "this device has no {}", dtype.name());
        if let Precision::Tf32 = self.dtype {
            allow_tf32()?;
        }
        let mut report = Report::default();
        for path in visible_files(&self.folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.ends_with(".safetensors") || !name.contains(&self.filter) {
                continue;
            }
            match Case::<B>::read(&path, device, self.dtype) {
                Ok(case) => run_case(&case, self.generic, &name, &mut report),
                Err(error) => report.record(&name, || Err(error)),
            }
        }
        Ok(report)
    }
}

/// Has one arm for each `op`.
fn run_case<B: ConvkitBackend>(case: &Case<B>, generic: bool, name: &str, report: &mut Report) {
    let mut once = |run: &dyn Fn() -> Result<()>| report.record(name, run);
    match case.op() {
        "conv1d" => conv::run::<B, 3, 1>(case, generic, ops::conv1d, name, report),
        "conv2d" => conv::run::<B, 4, 2>(case, generic, ops::conv2d, name, report),
        "conv3d" => conv::run::<B, 5, 3>(case, generic, ops::conv3d, name, report),
        "conv_transpose1d" => {
            once(&|| conv::run_transposed::<B, 3, 1>(case, generic, ops::conv_transpose1d))
        }
        "conv_transpose2d" => {
            once(&|| conv::run_transposed::<B, 4, 2>(case, generic, ops::conv_transpose2d))
        }
        "conv_transpose3d" => {
            once(&|| conv::run_transposed::<B, 5, 3>(case, generic, ops::conv_transpose3d))
        }
        "im2col" | "col2im" => once(&|| columns::run(case, generic)),
        "max_pool" | "avg_pool" | "adaptive_avg_pool" | "resize" => {
            once(&|| pool::run(case, generic))
        }
        "batch_norm" | "channel_norm" | "group_norm" | "instance_norm" => {
            once(&|| norm::run(case, generic))
        }
        "row_conv" => once(&|| row::run(case, generic)),
        op if op.starts_with("sparse_") => once(&|| sparse::run(case, generic)),
        op => once(&|| bail!("unknown op {op:?}")),
    }
}
