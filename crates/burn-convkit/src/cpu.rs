//! What the CPU kernels do to the whole process, and how to turn it off.
//!
//! This is the complete list. None of it changes a result.
//!
//! | Effect | What it does | Default |
//! |---|---|---|
//! | [`Effect::AllocatorHint`] | The first call allocates and frees one untouched block of 32 MiB. glibc then serves blocks up to that size from its heap, instead of mapping and clearing each anew | On |
//! | [`Effect::HugePages`] | Asks Linux for huge pages under large results. The advice stays on that memory after the tensor is freed | On |
//! | [`Effect::ScratchPool`] | Keeps up to 32 MiB of scratch memory between calls. [`release_scratch`] frees it | On |
//! | [`Effect::WatchingThreads`] | After a call, the threads that helped poll for the next one for 0.2 ms before they sleep | On |
//! | [`Effect::PackedWeights`] | A convolution layer keeps its packed weights from one inference call to the next. On the backend `Convkit`, the process keeps those of Burn's layers | On |
//! | [`keep_freed_memory`] | Has glibc keep all freed memory for reuse. It cannot be undone | Off |
//!
//! The kernels also run on the current rayon pool, which is the global one unless the caller is
//! inside `ThreadPool::install`.
//!
//! ```
//! use burn_convkit::cpu::{Effect, release_scratch};
//!
//! // Before the first operator runs:
//! Effect::AllocatorHint.turn_off();
//! assert!(!Effect::AllocatorHint.is_on());
//!
//! // After the last one:
//! release_scratch();
//! ```

pub use convkit_cpu::Effect;

/// Frees the scratch memory that the kernels keep between calls, and any packed weights that no
/// layer holds. Later calls make them again.
pub fn release_scratch() {
    convkit_cpu::release_scratch();
}

/// Has the allocator keep freed memory for reuse, for the rest of the process, and tells whether it
/// will. Call it once before training on the CPU.
///
/// Without it, glibc returns each freed tensor over 32 MiB to the system, along with much of a
/// finished step, and the next step waits for cleared pages. With it, the process stays at its peak
/// size. It does nothing except on Linux with glibc.
pub fn keep_freed_memory() -> bool {
    convkit_cpu::keep_freed_memory()
}
