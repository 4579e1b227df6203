//! Training under `mpiexec`, on this machine.

use std::path::Path;
use std::process::Command;

use convkit_harness::testing::mpi::in_processes;
use convkit_harness::testing::{run, weights_without_ids};

const PROGRAM: &str = env!("CARGO_BIN_EXE_segment-points");

/// Without the batch norms' running moments, which each process takes from its own blocks.
fn trained_weights(folder: &Path) -> Vec<u8> {
    let mut bytes = weights_without_ids(folder);
    let find = |bytes: &[u8], key: &[u8]| bytes.windows(key.len()).position(|found| found == key);
    while let Some(start) = find(&bytes, b"running_mean") {
        let len = find(&bytes[start..], b"momentum").expect("the field after the moments");
        bytes.drain(start..start + len);
    }
    bytes
}

/// After some steps of Adam, one bit of difference in any gradient would show.
#[test]
fn two_ranks_on_half_the_batch_each_match_one_process() {
    let folder = tempfile::tempdir().unwrap();
    let trained = |program, name: &str, options: &str| {
        run(program, folder.path(), &format!("--steps 3 --voxel-size 2 --out {name}{options}"))
            .unwrap();
        trained_weights(&folder.path().join(name))
    };
    let alone = trained(Command::new(PROGRAM), "alone", " --batch 2");
    assert!(trained(in_processes(2, PROGRAM), "shared", "") == alone);
    assert!(trained(Command::new(PROGRAM), "half", "") != alone);
}
