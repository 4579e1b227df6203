//! Runs conformance cases through burn-convkit's public API. `tests/cases/README.md` has the format.

#![recursion_limit = "256"]

mod case;
mod columns;
mod conv;
mod results;
mod row;
mod sparse;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use burn::tensor::DType;
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::{Job, visible_files};

use case::Case;

/// The number type to compute in.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Precision {
    /// Tolerance 1e-5, or 1e-4 where Winograd F(4) runs.
    #[default]
    F32,
    /// Tolerance 1e-11.
    F64,
}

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

/// The outcome of a run.
#[derive(Debug, Default)]
pub struct Report {
    /// Runs that gave the expected tensors.
    pub passed: usize,
    /// The name and the error of each that did not.
    pub failures: Vec<String>,
}

impl Report {
    fn record(&mut self, name: &str, run: impl FnOnce() -> Result<()>) {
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

impl Job for &Conformance {
    type Output = Report;

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<Report> {
        let dtype = match self.dtype {
            Precision::F32 => DType::F32,
            Precision::F64 => DType::F64,
        };
        ensure!(B::supports_dtype(device, dtype), "this device has no {}", dtype.name());
        let mut report = Report::default();
        for path in visible_files(&self.folder)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if !name.ends_with(".safetensors") || !name.contains(&self.filter) {
                continue;
            }
            match Case::<B>::read(&path, device, dtype) {
                Ok(case) => match case.op() {
                    "conv2d" => {
                        conv::run::<B, 4, 2>(&case, self.generic, ops::conv2d, &name, &mut report)
                    }
                    "conv3d" => {
                        conv::run::<B, 5, 3>(&case, self.generic, ops::conv3d, &name, &mut report)
                    }
                    "conv_transpose3d" => {
                        report.record(&name, || conv::conv_transpose3d(&case, self.generic))
                    }
                    "row_conv" => report.record(&name, || row::run(&case, self.generic)),
                    "im2col" | "col2im" => {
                        report.record(&name, || columns::run(&case, self.generic))
                    }
                    op if op.starts_with("sparse_") => {
                        report.record(&name, || sparse::run(&case, self.generic))
                    }
                    op => report.record(&name, || bail!("unknown op {op:?}")),
                },
                Err(error) => report.record(&name, || Err(error)),
            }
        }
        Ok(report)
    }
}
