//! What two runs must agree on to be one run.

use std::collections::BTreeMap;
use std::fmt::Display;

use anyhow::{Result, bail};
use burn_convkit::parallel::Team;
use serde::{Deserialize, Serialize};

/// The options and the data that decide a run's weights, by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe(BTreeMap<String, String>);

impl Recipe {
    /// Of the example with this name.
    pub fn new(example: &str) -> Self {
        Self(BTreeMap::new()).with("the example", example)
    }

    /// With one more entry. A message shows it as `name value`.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// With an entry that stands for all these values.
    #[must_use]
    pub fn with_checksum(self, name: &str, values: impl IntoIterator<Item = f32>) -> Self {
        let mut checksum = flate2::Crc::new();
        values.into_iter().for_each(|value| checksum.update(&value.to_le_bytes()));
        self.with(name, format!("with the checksum {:x}", checksum.sum()))
    }

    /// What this has and `other` has not, and the reverse. Nothing if they agree.
    pub(super) fn differences(&self, other: &Self) -> Option<[String; 2]> {
        let only_in = |one: &Self, two: &Self| {
            let differing = one.0.iter().filter(|&(name, value)| two.0.get(name) != Some(value));
            differing
                .map(|(name, value)| format!("{name} {value}"))
                .collect::<Vec<_>>()
                .join(" and ")
        };
        (self.0 != other.0).then(|| [only_in(self, other), only_in(other, self)])
    }

    /// Fails in every process, unless all have this recipe.
    pub(super) fn require_in_all(&self, team: &mut dyn Team) -> Result<()> {
        let all = team.gather(&serde_json::to_vec(self)?)?;
        let first: Self = serde_json::from_slice(&all[0])?;
        for (rank, other) in all.iter().enumerate() {
            if let Some([firsts, others]) = first.differences(&serde_json::from_slice(other)?) {
                bail!("process 0 has {firsts}, but process {rank} has {others}");
            }
        }
        Ok(())
    }
}
