//! A kernel map: which rows each tap joins, in either direction.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::links::{get_or_build, require_countable};
use super::{Links, MAX_TAPS, SparseError};
use crate::require_sparse;

struct Directions {
    forward: Links,
    backward: OnceLock<Links>,
}

/// A shared kernel map. A transposed operator and an input gradient use it [reversed](Self::reversed).
#[derive(Clone)]
pub struct Map {
    directions: Arc<Directions>,
    reversed: bool,
}

impl Map {
    pub(super) fn new(forward: Links) -> Self {
        Self {
            directions: Arc::new(Directions { forward, backward: OnceLock::new() }),
            reversed: false,
        }
    }

    /// From one list of `(input row, output row)` for each tap.
    pub fn from_pairs(
        input_rows: usize,
        output_rows: usize,
        taps: &[impl AsRef<[(usize, usize)]> + Sync],
    ) -> Result<Self, SparseError> {
        require_countable("rows", input_rows.max(output_rows))?;
        require_countable("pairs", taps.iter().map(|pairs| pairs.as_ref().len()).sum())?;
        require_sparse!(
            (1..=MAX_TAPS).contains(&taps.len()),
            InvalidOption,
            "there are {} lists of pairs; there must be 1 to {MAX_TAPS}",
            taps.len()
        );
        for (tap, pairs) in taps.iter().enumerate() {
            for (pair, &(input, output)) in pairs.as_ref().iter().enumerate() {
                for (side, row, rows) in
                    [("input", input, input_rows), ("output", output, output_rows)]
                {
                    require_sparse!(
                        row < rows,
                        Mismatch,
                        "pair {pair} of offset {tap} names {side} row {row}, but there are {rows} {side} rows"
                    );
                }
            }
        }
        let pairs = |_| {
            (0..).zip(taps).flat_map(|(tap, pairs)| {
                pairs
                    .as_ref()
                    .iter()
                    .map(move |&(input, output)| (output as u32, input as u32, tap))
            })
        };
        Ok(Self::new(Links::from_pairs(output_rows, input_rows, taps.len(), pairs)))
    }

    /// One tap, by which output `i` gathers `sources[starts[i]..starts[i + 1]]`.
    ///
    /// # Panics
    ///
    /// If the lists point outside each other or the input.
    pub fn grouping(input_rows: usize, starts: Vec<u32>, sources: Vec<u32>) -> Self {
        let taps = vec![0; sources.len()];
        Self::new(Links::new(input_rows, 1, starts, sources, taps))
    }

    /// Output `i` is input `sources[i]`. Panics as [`Self::grouping`] does.
    pub fn selecting(input_rows: usize, sources: Vec<u32>) -> Self {
        Self::grouping(input_rows, (0..=sources.len() as u32).collect(), sources)
    }

    /// The same pairs with inputs and outputs swapped. Shares all storage.
    pub fn reversed(&self) -> Self {
        Self { directions: self.directions.clone(), reversed: !self.reversed }
    }

    /// For each output, its inputs. The reversed direction is built on first use.
    pub fn links(&self) -> &Links {
        let Directions { forward, backward } = &*self.directions;
        if self.reversed { get_or_build(backward, || forward.reversed()) } else { forward }
    }

    /// Rows that it reads.
    pub fn input_rows(&self) -> usize {
        let forward = &self.directions.forward;
        if self.reversed { forward.rows() } else { forward.source_rows() }
    }

    /// Rows that it gives.
    pub fn output_rows(&self) -> usize {
        let forward = &self.directions.forward;
        if self.reversed { forward.source_rows() } else { forward.rows() }
    }

    /// Taps of the kernel.
    pub fn tap_count(&self) -> usize {
        self.directions.forward.tap_count()
    }

    /// Pairs over all taps.
    pub fn pair_count(&self) -> usize {
        self.directions.forward.sources().len()
    }

    /// Whether the two are one map, in either direction.
    pub fn shares_storage(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.directions, &other.directions)
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} rows -> {} rows by {} pairs",
            self.input_rows(),
            self.output_rows(),
            self.pair_count()
        )
    }
}
