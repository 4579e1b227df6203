//! Starts the processes of an MPI job on this machine.

use std::process::Command;

/// The launcher that `MPIEXEC` names, with any options, or else `mpiexec`.
pub fn launcher() -> Command {
    let launcher = std::env::var("MPIEXEC").unwrap_or("mpiexec".into());
    let mut words = launcher.split_whitespace();
    let mut command = Command::new(words.next().expect("MPIEXEC names a program"));
    command.args(words);
    command
}

/// `program` in this many processes, which take any further arguments.
pub fn in_processes(count: usize, program: &str) -> Command {
    let mut command = launcher();
    command.args(["-n", &count.to_string(), program]);
    command
}
