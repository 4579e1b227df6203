//! The `convkit-conformance` program.

#![recursion_limit = "256"]

use std::process::ExitCode;

use clap::Parser;
use convkit_harness::BackendChoice;
use convkit_tests::Conformance;

/// Checks burn-convkit against answers from other libraries.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    conformance: Conformance,
    #[arg(long, value_enum, default_value_t)]
    backend: BackendChoice,
}

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { conformance, backend } = Arguments::parse();
    let report = backend.run(&conformance)?;
    for failure in &report.failures {
        println!("FAILED {failure}");
    }
    if report.passed + report.failures.len() == 0 {
        println!("no case in {} matches {:?}", conformance.folder.display(), conformance.filter);
    }
    println!("{} passed, {} failed", report.passed, report.failures.len());
    Ok(if report.passed > 0 && report.failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
