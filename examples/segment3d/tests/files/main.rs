//! The program, on files as users have them.

mod folders;
#[cfg(target_os = "linux")]
mod full_disk;
mod labels;
mod large_scans;
mod prediction;
mod runs;
mod spacing;
mod support;
