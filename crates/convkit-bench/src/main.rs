//! Times burn-convkit's operators through the public API, beside Burn's own.

#![recursion_limit = "256"]

mod conv;
mod timing;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn_convkit::ConvkitBackend;
use clap::Parser;
use convkit_harness::{BackendChoice, Job};

use timing::{Pass, Timer};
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
    /// Voxelised scans for sparse workloads. No operator reads them yet.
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
                "{:28}{:9}{:>10}{:>10}{:>12}{:>10}",
                "workload", "pass", "ms", "GFLOP/s", "Burn's ms", "speed-up"
            );
        }
        let timer = Timer::<B>::new(device);
        for (name, workload) in workloads {
            let subject = match workload {
                Workload::Conv2d(conv) => conv.conv2d::<B>(device, self.gemm),
                Workload::Conv3d(conv) => conv.conv3d::<B>(device, self.gemm),
            };
            let subject = subject.with_context(|| format!("workload {name}"))?;
            for pass in [Pass::Forward, Pass::Train] {
                let ms = timer.median_ms(|| (subject.ours)(pass))?;
                if self.json {
                    println!(
                        "{}",
                        serde_json::json!({ "name": name, "pass": pass.name(), "ms": ms })
                    );
                    continue;
                }
                let rate = 1e-6 * subject.flops * pass.products() / ms;
                let burn_ms = timer.median_ms(|| (subject.burn)(pass))?;
                println!(
                    "{name:28}{:9}{ms:10.3}{rate:10.0}{burn_ms:12.3}{:9.1}x",
                    pass.name(),
                    burn_ms / ms
                );
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    arguments.backend.run(&arguments)
}
