//! A counting allocator, and a process in which it counts for one test only.

use std::process::Command;

use peak_alloc::PeakAlloc;

#[global_allocator]
pub static HEAP: PeakAlloc = PeakAlloc;

pub const MIB: usize = 1 << 20;

/// Runs the test of this full `name` again in a process of its own, where it calls `test`.
pub fn alone(name: &str, threads: usize, test: impl FnOnce()) {
    if std::env::var_os("CONVKIT_TEST_ALONE").is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([name, "--exact", "--nocapture"])
        .env("CONVKIT_TEST_ALONE", "1")
        .env("RAYON_NUM_THREADS", threads.to_string())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{printed}");
    assert!(output.status.success() && printed.contains(" 1 passed"));
}

/// How far the heap grew, in bytes.
#[derive(Debug)]
pub struct Growth {
    /// At most, during a call.
    pub peak: usize,
    /// Once that has returned.
    pub kept: usize,
}

impl Growth {
    pub fn of(call: impl FnOnce()) -> Self {
        let before = HEAP.current_usage();
        HEAP.reset_peak_usage();
        call();
        Self {
            peak: HEAP.peak_usage().saturating_sub(before),
            kept: HEAP.current_usage().saturating_sub(before),
        }
    }
}
