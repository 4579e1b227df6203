//! Runs a program, and reads what it wrote.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

/// What `program` prints with `arguments` in `folder`, or its error output if it fails.
pub fn run(mut program: Command, folder: &Path, arguments: &str) -> Result<String, String> {
    let output = program
        .current_dir(folder)
        .args(arguments.split(' '))
        .output()
        .expect("a program that starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace('\\', "/");
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// `program` on a disk that is full once a file holds `bytes`.
#[cfg(target_os = "linux")]
pub fn with_file_limit(program: &str, bytes: usize) -> Command {
    // With the signal ignored, the write fails as it does on a full disk.
    let script = format!(r#"trap '' XFSZ; exec prlimit --fsize={bytes} "$0" "$@""#);
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, program]);
    shell
}

// Only on Burn 0.21.
/// The weights in `folder` without their parameters' random ids: a key `id`, and a short string.
pub fn weights_without_ids(folder: &Path) -> Vec<u8> {
    let mut bytes = std::fs::read(folder.join(crate::weights::WEIGHTS_FILE)).expect("weights");
    for at in 0..bytes.len() - 17 {
        if bytes[at..at + 4] == *b"\xa2id\xad" {
            bytes[at + 4..at + 17].fill(0);
        }
    }
    bytes
}

/// The `summary.json` in `folder`.
pub fn summary(folder: &Path) -> BTreeMap<String, f64> {
    let bytes = std::fs::read(folder.join("summary.json")).expect("a summary");
    serde_json::from_slice(&bytes).expect("names and numbers")
}
