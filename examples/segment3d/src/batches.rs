//! Which patches each step trains on. That follows from the seed alone, so a run can start anywhere.

use anyhow::Result;
use convkit_harness::{Share, rng_of};
use fastrand::Rng;

use crate::dataset::Dataset;
use crate::patches::patches;
use crate::scan::Labelled;

/// Each epoch shuffles the training scans into groups. A group is read once and fills several steps,
/// each with one patch of every scan in it.
#[derive(Clone, Copy)]
pub struct Batches<'a> {
    pub data: &'a Dataset,
    /// Scans in a group, over all processes.
    pub size: usize,
    pub seed: u64,
    pub share: Share,
}

pub struct Batch {
    /// Over all processes. The last ones of an epoch may be smaller.
    pub size: usize,
    /// The patches of this process.
    pub own: Vec<Labelled>,
}

impl Batches<'_> {
    pub fn groups_per_epoch(self) -> usize {
        self.data.train.len().div_ceil(self.size)
    }

    /// The batches of a group, by its number in the whole run.
    pub fn of_group(self, number: usize) -> Result<Vec<Batch>> {
        let mut rng = rng_of(self.seed, number / self.groups_per_epoch());
        let mut scans: Vec<_> =
            self.data.train.iter().map(|source| (source, rng.u64(..))).collect();
        rng.shuffle(&mut scans);
        let group =
            scans.chunks(self.size).nth(number % self.groups_per_epoch()).unwrap_or_default();

        let empty = |_| Batch { size: group.len(), own: Vec::new() };
        let mut batches: Vec<_> = (0..self.data.patches).map(empty).collect();
        for &(source, seed) in self.share.take(group) {
            let example = self.data.read(source)?.resampled(self.data.config.spacing)?;
            let patches =
                patches(&example, self.data.patch, batches.len(), &mut Rng::with_seed(seed));
            batches.iter_mut().zip(patches).for_each(|(batch, patch)| batch.own.push(patch));
        }
        Ok(batches)
    }
}
