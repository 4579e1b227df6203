//! Training with `--processes`.

mod scans;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use convkit_harness::testing::{run, wait_for_checkpoint, weights_without_ids};
use scans::dataset;

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_segment3d"))
}

/// After six steps of Adam, one bit of difference in any gradient would show.
#[test]
fn two_processes_on_half_the_batch_each_match_one_on_all_of_it() {
    let data = dataset();
    let trained = |name: &str, options: &str| {
        run(program(), data.path(), &format!("--data . --epochs 2 --out {name} {options}"))
            .unwrap();
        weights_without_ids(&data.path().join(name))
    };
    let alone = trained("alone", "--batch 2");
    assert!(trained("shared", "--processes 2") == alone);
    assert!(trained("three", "--processes 3 --batch 2") == alone);
    assert!(trained("other", "--batch 1") != alone);
}

fn start(folder: &Path, options: [&str; 2]) -> [Child; 2] {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    [0, 1].map(|rank| {
        let arguments = format!(
            "--data . --out run --processes 2 --rank {rank} --address {address} {}",
            options[rank]
        );
        program()
            .current_dir(folder)
            .args(arguments.split(' '))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    })
}

fn error_of(process: Child) -> String {
    let output = process.wait_with_output().unwrap();
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn when_one_dies_the_other_says_so_and_the_checkpoint_is_whole() {
    for victim in [0, 1] {
        let data = dataset();
        let mut processes = Vec::from(start(data.path(), ["--epochs 100000"; 2]));
        wait_for_checkpoint(&mut processes[0], &data.path().join("run"), &[]);
        let mut killed = processes.remove(victim);
        killed.kill().unwrap();
        killed.wait().unwrap();
        let error = error_of(processes.remove(0));
        assert!(error.contains(&format!("process {victim} has stopped")), "{error}");
        run(program(), data.path(), "predict --model run images/0.nii found.nii").unwrap();
    }
}

#[test]
fn processes_with_different_options_refuse_each_other() {
    let data = dataset();
    for error in start(data.path(), ["--seed 1", "--seed 2"]).map(error_of) {
        assert!(error.contains("seed 1") && error.contains("seed 2"), "{error}");
    }
}
