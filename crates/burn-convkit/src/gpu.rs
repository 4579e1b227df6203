//! What the GPU kernels let a program choose for the whole process.

use std::sync::atomic::{AtomicBool, Ordering};

static ALLOWS_TF32: AtomicBool = AtomicBool::new(false);

/// Lets dense and sparse convolutions of f32 tensors run on matrix units, where a device has them
/// for TF32. It is off by default.
///
/// TF32 rounds each factor to 11 significant bits, and keeps the sums in f32. Results then have about
/// three right digits instead of six. PyTorch's convolutions do the same by default.
///
/// A backend with fusion reads this when it runs an operator, which may be later than the call. So set
/// it before the first layer runs, or sync the device before changing it.
///
/// ```
/// burn_convkit::gpu::allow_tf32(true);
/// assert!(burn_convkit::gpu::allows_tf32());
/// ```
pub fn allow_tf32(allowed: bool) {
    ALLOWS_TF32.store(allowed, Ordering::Relaxed);
}

/// What [`allow_tf32`] last set.
pub fn allows_tf32() -> bool {
    ALLOWS_TF32.load(Ordering::Relaxed)
}
