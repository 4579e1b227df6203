//! Kills a run, and resumes it.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

// Only on Burn 0.21.
use super::program::weights_without_ids;
use super::program::{run, summary};
use crate::run::CHECKPOINT_FILE;

/// Waits until the run in `out` has another checkpoint than `old`, and gives that.
///
/// # Panics
///
/// If `process` ends first.
pub fn wait_for_checkpoint(process: &mut Child, out: &Path, old: &[u8]) -> Vec<u8> {
    loop {
        assert_eq!(process.try_wait().expect("a child"), None, "the run has ended");
        match std::fs::read(out.join(CHECKPOINT_FILE)) {
            Ok(checkpoint) if checkpoint != old => return checkpoint,
            _ => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Trains once into `whole`, and once into `stopped` with two `kill -9` on the way.
///
/// # Panics
///
/// Unless both give the same weights and scores. The run must be long enough to be killed twice.
pub fn assert_resumes_exactly(program: impl Fn() -> Command, folder: &Path, arguments: &str) {
    run(program(), folder, &format!("{arguments} --out whole")).expect("a whole run");
    let resuming = format!("{arguments} --out stopped --resume");
    let [whole, stopped] = ["whole", "stopped"].map(|name| folder.join(name));
    let mut checkpoint = Vec::new();
    for _ in 0..2 {
        let started =
            program().current_dir(folder).args(resuming.split(' ')).stdout(Stdio::null()).spawn();
        let mut process = started.expect("a program that starts");
        wait_for_checkpoint(&mut process, &stopped, &checkpoint);
        process.kill().and_then(|()| process.wait()).expect("a child");
        checkpoint = std::fs::read(stopped.join(CHECKPOINT_FILE)).expect("a checkpoint");
    }
    let printed = run(program(), folder, &resuming).expect("a resumed run");
    assert!(printed.contains("resuming from") && printed.contains("mean loss"), "{printed}");

    let scores =
        |out| Vec::from_iter(summary(out).into_iter().filter(|(name, _)| !name.ends_with("_ms")));
    assert_eq!(scores(&stopped), scores(&whole));
    // Only on Burn 0.21.
    assert!(weights_without_ids(&stopped) == weights_without_ids(&whole));
}
