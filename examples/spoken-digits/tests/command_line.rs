//! The program, run as a user would.

use std::fs;
use std::process::Command;

use convkit_harness::testing::{assert_resumes_exactly, run, summary};

fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_spoken-digits"))
}

#[test]
fn it_learns_generated_words_and_streams_one() {
    let folder = tempfile::tempdir().unwrap();
    let printed = run(program(), folder.path(), "--epochs 10 --out run").unwrap();
    assert!(printed.contains("a 0 is heard as 0 at once, and as 0 in"), "{printed}");
    assert!(!printed.contains("learned nothing"), "{printed}");
    let summary = summary(&folder.path().join("run"));
    assert!(summary["accuracy"] > 0.9 && summary["step_ms"] > 0.0, "{summary:?}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_run_that_is_killed_resumes_to_the_same_bits() {
    assert_resumes_exactly(program, tempfile::tempdir().unwrap().path(), "--epochs 4");
}

#[test]
fn a_bad_recording_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || run(program(), folder.path(), "--data .").unwrap_err();
    assert!(refusal().contains("found 0 recording(s)"));
    for (name, cause) in [("3_ann_0.wav", "not a WAV file"), ("12_ann_0.wav", "its name is not")] {
        fs::write(folder.path().join(name), "not a sound, just words").unwrap();
        let error = refusal();
        assert!(error.contains(name) && error.contains(cause), "{error}");
    }
}
