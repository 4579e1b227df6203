//! Prints a hash of each operator's outputs: `cargo bench -p convkit-cubecl --bench fingerprints`.
//!
//! A change that should keep every bit must leave them as they are, on one adapter and driver.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/kernels/device.rs"]
mod device;

fn main() {
    convkit_reference::fingerprint::print("wgpu f32", 8, false, device::run);
}
