//! Switches for what the kernels do to the whole process.

use std::sync::atomic::{AtomicBool, Ordering};

/// Something that the CPU kernels do for speed, and that outlasts a call. Each starts turned on.
///
/// None of them changes a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// The first call allocates and frees an untouched block of 32 MiB. From then on, glibc reuses
    /// freed blocks up to that size and keeps up to 64 MiB. Turn it off before that call.
    AllocatorHint,
    /// On Linux, large results and buffers ask for huge pages. The advice stays on that part of the
    /// heap after they are freed.
    HugePages,
    /// Up to 32 MiB of scratch stays allocated between calls. `release_scratch` frees it.
    ScratchPool,
    /// After a call, the threads of rayon's global pool that helped poll for the next one for 0.2 ms.
    WatchingThreads,
    /// A convolution layer that is called twice alike without autodiff keeps its plan and its packed
    /// weights. Once it is off, the layer gives them up at its next call.
    ///
    /// For Burn's own layers on the backend `Convkit`, the process keeps them, with autodiff too.
    PackedWeights,
}

static IS_ON: [AtomicBool; Effect::ALL.len()] = [const { AtomicBool::new(true) }; _];

impl Effect {
    /// Every effect.
    pub const ALL: &[Self] = &[
        Self::AllocatorHint,
        Self::HugePages,
        Self::ScratchPool,
        Self::WatchingThreads,
        Self::PackedWeights,
    ];

    /// Stops it for later calls, on every thread. What it has already done stays done.
    pub fn turn_off(self) {
        IS_ON[self as usize].store(false, Ordering::Relaxed);
    }

    /// Undoes [`Self::turn_off`].
    pub fn turn_on(self) {
        IS_ON[self as usize].store(true, Ordering::Relaxed);
    }

    /// Whether later calls may have this effect.
    #[must_use]
    pub fn is_on(self) -> bool {
        IS_ON[self as usize].load(Ordering::Relaxed)
    }
}
