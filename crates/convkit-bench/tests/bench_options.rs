//! The options that the scripts in `bench/` rely on.

use std::process::{Command, Output};

fn bench(options: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_convkit-bench")).args(options).output().unwrap()
}

#[test]
fn a_copy_is_timed_only_where_memory_is_the_bound() {
    let lines = |name| {
        let output = bench(&["--json", "--copy", "--queue=2", name]);
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap().lines().count()
    };
    assert_eq!(lines("row-short-chunks"), 2);
    assert_eq!(lines("conv2d-point-16-frames"), 0);
}

#[test]
fn wrapped_networks_run_our_kernels() {
    let networks = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/networks.json");
    let output = bench(&["--wrapped", "--profile", "--networks", networks]);
    assert!(output.status.success());
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("PackedConv") && printed.contains("ConvWeightGrad"), "{printed}");
}
