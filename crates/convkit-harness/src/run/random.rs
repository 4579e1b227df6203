//! Random numbers that do not depend on where a run was stopped.

use fastrand::Rng;

/// The generator of one step or epoch, by its `number` in the run with this `seed`.
pub fn rng_of(seed: u64, number: usize) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number as u64).fork()
}
