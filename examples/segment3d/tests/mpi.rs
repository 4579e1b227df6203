//! Training under `mpiexec`, on this machine.

mod scans;

use std::fs;
use std::process::{Command, Stdio};

use burn_convkit::parallel::{Team, mpi};
use convkit_harness::testing::mpi::{in_processes, launcher};
use convkit_harness::testing::{run, summary, wait_for_checkpoint, weights_without_ids};
use scans::dataset;

const PROGRAM: &str = env!("CARGO_BIN_EXE_segment3d");

/// After some steps of Adam, one bit of difference in any gradient would show.
#[test]
fn two_ranks_on_half_the_batch_each_match_one_process_also_when_resumed() {
    let data = dataset();
    let train = |program, options: &str| {
        run(program, data.path(), &format!("--data . --patch 8 {options}")).unwrap()
    };
    train(Command::new(PROGRAM), "--out alone --epochs 2 --batch 2");
    let printed = train(in_processes(2, PROGRAM), "--out shared --epochs 1");
    assert_eq!(printed.matches("training on").count(), 1, "{printed}");
    train(in_processes(2, PROGRAM), "--out shared --epochs 2 --resume");

    let [alone, shared] = ["alone", "shared"].map(|name| data.path().join(name));
    assert!(weights_without_ids(&shared) == weights_without_ids(&alone));
    assert!(summary(&shared)["all_reduce_ms"] > 0.0);
}

#[test]
fn a_rank_that_fails_ends_the_job_with_its_error() {
    let data = dataset();
    for (options, cause) in [
        ("--data absent", "process 1 of 2 failed: cannot read the folder absent"),
        ("--data . --seed 2", "process 0 has --seed 0, but process 1 has --seed 2"),
    ] {
        let mut job = in_processes(1, PROGRAM);
        job.args(["--data", ".", ":", "-n", "1", PROGRAM]);
        let error = run(job, data.path(), options).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

/// It runs itself in two processes.
#[test]
fn a_rank_that_panics_ends_the_job_with_its_message() {
    const IS_RANK: &str = "CONVKIT_TEST_RANK";
    if std::env::var_os(IS_RANK).is_some() {
        let _ = mpi::run(|team| {
            assert!(team.rank() == 0, "a mistake in rank 1");
            team.sum_f32(&mut [1.0])
        });
        return;
    }
    let mut job = launcher();
    job.env(IS_RANK, "1").args(["-n", "2"]).arg(std::env::current_exe().unwrap());
    let error = run(job, ".".as_ref(), "a_rank_that_panics --nocapture").unwrap_err();
    assert!(
        error.contains("a mistake in rank 1") && error.contains("process 1 of 2 panicked"),
        "{error}"
    );
}

#[cfg(unix)]
#[test]
fn a_rank_that_is_killed_ends_the_job_and_the_checkpoint_is_whole() {
    for victim in ["0", "1"] {
        let data = dataset();
        let folder = data.path();
        let script = r#"echo $$ > pid-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}; exec "$0" --data . --out run --epochs 100000"#;
        let mut job = in_processes(2, "sh");
        let job = job.args(["-c", script, PROGRAM]).current_dir(folder);
        let mut job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_for_checkpoint(&mut job, &folder.join("run"), &[]);

        let pid = fs::read_to_string(folder.join(format!("pid-{victim}"))).unwrap();
        assert!(
            Command::new("sh").args(["-c", &format!("kill -9 {pid}")]).status().unwrap().success()
        );
        // This returns only when no rank holds the pipes any more.
        let output = job.wait_with_output().unwrap();
        let said =
            String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
        // The status is not checked, since that of MPICH's `gforker` is 0 even then.
        assert!(said.contains("Killed"), "{output:?}");

        let checkpoint = fs::read(folder.join("run/checkpoint.bin")).unwrap();
        let header = checkpoint.split(|&byte| byte == b'\n').next().unwrap();
        let done = serde_json::from_slice::<serde_json::Value>(header).unwrap()["steps_done"]
            .as_u64()
            .unwrap();
        let resume = format!("--data . --out run --batch 2 --resume --epochs {}", done / 3 + 1);
        assert!(run(Command::new(PROGRAM), folder, &resume).unwrap().contains("resuming from"));
    }
}
