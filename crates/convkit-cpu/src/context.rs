//! All that a plan depends on, besides its operator.

use crate::simd::Isa;
use crate::tuning::Tuning;

/// The processor to plan for, and how.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// The instruction set.
    pub isa: Isa,
    /// The most threads that share a call: the caller's, and the rest from its rayon pool.
    pub threads: usize,
    /// The block sizes.
    pub tuning: Tuning,
    /// Whether the packed weights will serve many calls, so that more work on them repays.
    pub keeps_weights: bool,
    /// Whether the plan must be able to run on half types, in the inputs that `reads_half_types` names.
    pub has_half_types: bool,
    /// The name of the kernel that must be used. Without one, the plan picks the fastest.
    pub kernel: Option<&'static str>,
    /// Whether to panic unless each element of an output is handed to one task and written once.
    #[cfg(feature = "testing")]
    pub audit: bool,
}

impl Context {
    /// The best instruction set, and all the threads of the current rayon pool.
    pub fn current() -> Self {
        Self {
            isa: Isa::best(),
            threads: rayon::current_num_threads(),
            tuning: Tuning::DEFAULT,
            keeps_weights: false,
            has_half_types: false,
            kernel: None,
            #[cfg(feature = "testing")]
            audit: false,
        }
    }

    /// Whether to use the kernel of this `name`, which would be picked only if it is `preferred`.
    pub(crate) fn picks(&self, name: &str, preferred: bool) -> bool {
        self.kernel.map_or(preferred, |forced| forced == name)
    }
}
