//! Times burn-convkit's operators through the public API, beside Burn's own.

#![recursion_limit = "256"]

mod burns_layers;
mod columns;
mod conv;
mod layers;
mod network;
mod norm;
mod operator;
mod pools;
mod row;
mod scans;
mod sparse;
mod sweep;
mod timing;
mod workload;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
// Only on Burn 0.21.
use burn::backend::Flex;
use burn::tensor::{DType, set_default_dtypes};
use burn_convkit::{Convkit, ConvkitBackend};
use clap::Parser;
use convkit_harness::{BackendChoice, Job, allow_tf32, save_bytes};
use convkit_workloads::layer::Workload;

use network::{BurnsLayers, Networks, OurLayers};
use timing::{Pass, Subject, Timer, copy_ms, device_copy_ms};

/// Times the workloads whose name contains FILTER, and reports medians.
#[derive(Parser)]
struct Arguments {
    /// Prints one JSON line for each workload and pass, and leaves Burn's operators out.
    #[arg(long)]
    json: bool,
    /// Makes the JSON lines those of Burn's own operators, for the workloads that have one.
    #[arg(long, requires = "json")]
    burn: bool,
    /// Makes the JSON lines those of a copy on the device, for the workloads that memory bounds.
    #[arg(long, requires = "json", conflicts_with_all = ["burn", "networks"])]
    copy: bool,
    #[arg(long, value_enum, default_value_t)]
    backend: BackendChoice,
    /// Computes in this half type instead of f32. Not every backend has each.
    #[arg(long, value_enum, conflicts_with = "weights")]
    half: Option<Half>,
    /// Lets our GPU kernels round the factors of f32 products to TF32.
    #[arg(long, conflicts_with_all = ["half", "weights"])]
    tf32: bool,
    /// Makes so many calls between two waits for the device, and reports the time of one.
    #[arg(long, value_name = "CALLS", default_value = "1")]
    queue: NonZeroUsize,
    /// Keeps convolutions on the direct path, instead of the automatic algorithm.
    #[arg(long)]
    gemm: bool,
    /// A JSON list of workloads, instead of the built-in ones.
    #[arg(long, value_name = "FILE")]
    workloads: Option<PathBuf>,
    /// A JSON list of whole networks, to time instead of single operators.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workloads", "gemm", "scans", "save_scans"])]
    networks: Option<PathBuf>,
    // Only on Burn 0.21.
    /// Builds the networks of Burn's own layers, and runs them on `Convkit<Flex>`.
    #[arg(long, requires = "networks", conflicts_with_all = ["burn", "weights", "tf32"])]
    wrapped: bool,
    /// Times so many random convolutions beside Burn's, instead of the workloads.
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["json", "workloads", "networks", "gemm"])]
    sweep: Option<NonZeroUsize>,
    /// Has the allocator keep freed memory, as it always does for networks.
    #[arg(long)]
    keep_freed_memory: bool,
    /// A folder with each network's weights, input and output from PyTorch. Fails on another output.
    #[arg(long, value_name = "DIR", requires = "networks", conflicts_with = "burn")]
    weights: Option<PathBuf>,
    /// Also prints each operator's share of a network's time on the CPU.
    #[arg(long, requires = "networks", conflicts_with = "json")]
    profile: bool,
    /// Voxelised scans for the sparse workloads, as i16 `[voxels, 4]`, instead of generated ones.
    #[arg(long, value_name = "FILE")]
    scans: Option<PathBuf>,
    /// Writes the sparse workloads' scans to a safetensors file, for a peer, and times nothing.
    #[arg(long, value_name = "FILE")]
    save_scans: Option<PathBuf>,
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Half {
    F16,
    Bf16,
}

impl Half {
    /// Makes it the type of every new tensor on `device`.
    fn make_default<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let dtype = match self {
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
        };
        ensure!(B::supports_dtype(device, dtype), "this backend has no {}", dtype.name());
        // On Burn 0.22: device.clone().configure(burn::tensor::FloatDType::from(dtype))?;
        // Only on Burn 0.21.
        set_default_dtypes::<B>(device, dtype, DType::I32)?;
        Ok(())
    }
}

impl Job for &Arguments {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        if self.keep_freed_memory {
            burn_convkit::keep_freed_memory();
        }
        if let Some(half) = self.half {
            half.make_default::<B>(device)?;
        }
        if self.tf32 {
            allow_tf32()?;
        }
        let timer = Timer::<B>::new(device, self.queue);
        if let Some(count) = self.sweep {
            return sweep::run(count.get(), timer);
        }
        if let Some(file) = &self.networks {
            let networks = self.network_options();
            return match self.burn {
                true => networks.run::<B, BurnsLayers>(file, &self.filter, device),
                false => networks.run::<B, OurLayers>(file, &self.filter, device),
            };
        }
        let workloads = self.selected_workloads()?;
        if !self.json {
            println!(
                "{:28}{:11}{:>8}{:>16}{:>13}{:>12}{:>10}",
                "workload", "pass", "ms", "rate", "CPU copy ms", "Burn's ms", "speed-up"
            );
        }
        for (name, workload) in workloads {
            let subject =
                workload::subject::<B>(&workload, self.gemm, self.scans.as_deref(), device)
                    .with_context(|| format!("workload {name}"))?;
            if self.json {
                self.print_json_lines(&name, &subject, &timer)?;
            } else {
                print_table_rows(&name, &subject, &timer)?;
            }
        }
        Ok(())
    }
}

impl Arguments {
    fn network_options(&self) -> Networks<'_> {
        let Self { json, profile, queue, .. } = *self;
        Networks { weights: self.weights.as_deref(), json, profile, queue }
    }

    // Only on Burn 0.21.
    /// It is no [`Job`], which would compile every workload for one more backend.
    fn run_wrapped(&self, networks: &Path) -> Result<()> {
        ensure!(self.backend == BackendChoice::Flex, "--wrapped needs the backend flex");
        let device = Default::default();
        if let Some(half) = self.half {
            half.make_default::<Flex>(&device)?;
        }
        self.network_options().run::<Convkit<Flex>, BurnsLayers>(networks, &self.filter, &device)
    }

    fn selected_workloads(&self) -> Result<Vec<(String, Workload)>> {
        let workloads = workload::load(self.workloads.as_deref(), &self.filter)?;
        ensure!(!workloads.is_empty(), "no workload's name contains {:?}", self.filter);
        Ok(workloads)
    }

    fn save_scans_to(&self, path: &Path) -> Result<()> {
        let workloads = self.selected_workloads()?;
        let scans: Vec<_> = workloads.iter().filter_map(|(_, workload)| workload.scan()).collect();
        ensure!(!scans.is_empty(), "no selected workload is sparse, so there is no scan to save");
        save_bytes(path, &scans::serialize(&scans, self.scans.as_deref())?)
    }

    fn print_json_lines<B: ConvkitBackend>(
        &self,
        name: &str,
        subject: &Subject,
        timer: &Timer<B>,
    ) -> Result<()> {
        for &pass in subject.passes {
            if let Some(ms) = self.chosen_side_ms(subject, pass, timer)? {
                println!("{}", serde_json::json!({ "name": name, "pass": pass.name(), "ms": ms }));
            }
        }
        Ok(())
    }

    /// Nothing if the side that the options choose has no such pass.
    fn chosen_side_ms<B: ConvkitBackend>(
        &self,
        subject: &Subject,
        pass: Pass,
        timer: &Timer<B>,
    ) -> Result<Option<f64>> {
        if self.copy {
            let bytes = subject.work.bytes(pass).filter(|_| !pass.builds_map());
            return bytes.map(|bytes| device_copy_ms(bytes, timer)).transpose();
        }
        let operator = if self.burn { subject.burn.as_ref() } else { Some(&subject.ours) };
        operator.map(|operator| timer.median_ms(|| operator(pass))).transpose()
    }
}

fn print_table_rows<B: ConvkitBackend>(
    name: &str,
    subject: &Subject,
    timer: &Timer<B>,
) -> Result<()> {
    for &pass in subject.passes {
        let ms = timer.median_ms(|| (subject.ours)(pass))?;
        print!("{name:28}{:11}{ms:8.3}{:>16}", pass.name(), subject.work.rate(pass, ms));
        let copy = subject.work.bytes(pass).map(|bytes| format!("{:.3}", copy_ms(bytes)));
        print!("{:>13}", copy.unwrap_or_default());
        if let Some(burn) = &subject.burn {
            let burn_ms = timer.median_ms(|| burn(pass))?;
            print!("{burn_ms:12.3}{:9.1}x", burn_ms / ms);
        }
        println!();
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match (&arguments.save_scans, &arguments.networks) {
        (Some(path), _) => arguments.save_scans_to(path),
        // Only on Burn 0.21.
        (None, Some(networks)) if arguments.wrapped => arguments.run_wrapped(networks),
        _ => arguments.backend.run(&arguments),
    }
}
