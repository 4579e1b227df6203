//! Prints, as JSON, what the layers of some workload files would launch.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use convkit_gates::passes::{Layer, Pass, network_layers, workload_layer};
use convkit_gates::recorder::Target;
use convkit_gates::report::{Precision, Report};
use convkit_workloads::read_entries;
use serde_json::Value;

/// Prints, as JSON, what each pass of each layer would launch. `scripts/check-gates` judges that.
#[derive(Parser)]
struct Arguments {
    #[arg(long, value_enum)]
    target: Target,
    #[arg(long, value_enum)]
    precision: Precision,
    /// Keeps the layers whose name contains any of these.
    #[arg(long = "filter", value_name = "TEXT", default_value = "")]
    filters: Vec<String>,
    /// Keeps only the passes of these names.
    #[arg(long = "pass", value_name = "NAME")]
    passes: Vec<String>,
    /// JSON lists of workloads or networks.
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl Arguments {
    fn selects_layer(&self, name: &str) -> bool {
        self.filters.iter().any(|filter| name.contains(filter))
    }

    fn selects_pass(&self, pass: &Pass) -> bool {
        self.passes.is_empty() || self.passes.iter().any(|name| name == pass.name)
    }

    fn selected_layers(&self, name: &str, entry: Value) -> Result<Vec<Layer>> {
        if entry.get("nodes").is_some() {
            let mut layers = network_layers(name, &serde_json::from_value(entry)?)?;
            layers.retain(|layer| self.selects_layer(&layer.name));
            Ok(layers)
        } else if self.selects_layer(name) {
            Ok(vec![workload_layer(name, &serde_json::from_value(entry)?)?])
        } else {
            // Describing a sparse layer builds its kernel map, which takes seconds.
            Ok(Vec::new())
        }
    }

    fn record_file(&self, path: &Path, report: &mut Report) -> Result<()> {
        for (name, entry) in read_entries(path, "")? {
            let layers = self.selected_layers(&name, entry);
            for layer in layers.with_context(|| format!("workload {name}"))? {
                for pass in layer.passes.iter().filter(|pass| self.selects_pass(pass)) {
                    report.add(&layer, pass)?;
                }
            }
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let mut report = Report::new(arguments.target, arguments.precision);
    for file in &arguments.files {
        arguments.record_file(file, &mut report)?;
    }
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
