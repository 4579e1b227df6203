//! Times burn-convkit's operators through the public API, beside Burn's own.

#![recursion_limit = "256"]

mod columns;
mod conv;
mod operator;
mod row;
mod sparse;
mod timing;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn_convkit::ConvkitBackend;
use clap::Parser;
use convkit_harness::{BackendChoice, Job};

use timing::Timer;
use workload::Workload;

/// Times the workloads whose name contains FILTER, in f32, and reports medians.
#[derive(Parser)]
struct Arguments {
    /// Prints one JSON line for each workload and pass, and leaves Burn's operators out.
    #[arg(long)]
    json: bool,
    #[arg(long, value_enum, default_value_t)]
    backend: BackendChoice,
    /// Keeps convolutions on the direct path, instead of the automatic algorithm.
    #[arg(long)]
    gemm: bool,
    /// A JSON list of workloads, instead of the built-in ones.
    #[arg(long, value_name = "FILE")]
    workloads: Option<PathBuf>,
    /// Voxelised scans for the sparse workloads, as i16 `[voxels, 4]`, instead of generated ones.
    #[arg(long, value_name = "FILE")]
    scans: Option<PathBuf>,
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

impl Job for &Arguments {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let workloads = workload::load(self.workloads.as_deref(), &self.filter)?;
        ensure!(!workloads.is_empty(), "no workload's name contains {:?}", self.filter);
        if !self.json {
            println!(
                "{:28}{:9}{:>10}{:>16}{:>12}{:>10}",
                "workload", "pass", "ms", "rate", "Burn's ms", "speed-up"
            );
        }
        let timer = Timer::<B>::new(device);
        for (name, workload) in workloads {
            let subject = match workload {
                Workload::Conv2d(conv) => conv.conv2d::<B>(device, self.gemm),
                Workload::Conv3d(conv) => conv.conv3d::<B>(device, self.gemm),
                Workload::RowConv(row) => row.subject::<B>(device),
                Workload::Im2col(columns) => columns.subject::<B>(false, device),
                Workload::Col2im(columns) => columns.subject::<B>(true, device),
                Workload::SparseConv(sparse) => {
                    sparse.subject::<B>(true, self.scans.as_deref(), device)
                }
                Workload::SparsePool(sparse) => {
                    sparse.subject::<B>(false, self.scans.as_deref(), device)
                }
            };
            let subject = subject.with_context(|| format!("workload {name}"))?;
            for &pass in subject.passes {
                let ms = timer.median_ms(|| (subject.ours)(pass))?;
                if self.json {
                    println!(
                        "{}",
                        serde_json::json!({ "name": name, "pass": pass.name(), "ms": ms })
                    );
                    continue;
                }
                print!("{name:28}{:9}{ms:10.3}{:>16}", pass.name(), subject.work.rate(pass, ms));
                if let Some(burn) = &subject.burn {
                    let burn_ms = timer.median_ms(|| burn(pass))?;
                    print!("{burn_ms:12.3}{:9.1}x", burn_ms / ms);
                }
                println!();
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    arguments.backend.run(&arguments)
}
