//! The output sites of an operator, and its map.

use super::derived::{Derivation, Rule};
use super::error::SparseError;
use super::map::Map;
use super::sites::Sites;
use super::window::Window;
use crate::require_sparse;

impl Sites {
    /// The outputs of a convolution or pool over these sites, which are `target` if given, and the
    /// map to them.
    pub(crate) fn down(
        &self,
        window: &Window,
        target: Option<&Self>,
        pooling: bool,
    ) -> Result<(Self, Map), SparseError> {
        let taps = window.taps(self.grid(), pooling)?;
        let coarse = match target {
            Some(target) => self.require_target(target).map(|()| target.clone())?,
            None if window.is_padded() => self.derive(Derivation {
                grid: window.coarser(self.grid())?,
                rule: Rule::Reaching(taps),
            })?,
            None if window.stride().iter().all(|&stride| stride == 1) => self.clone(),
            None => {
                self.derive(Derivation { grid: window.coarser(self.grid())?, rule: Rule::Floor })?
            }
        };
        self.map_to(&coarse, taps).map(|map| (coarse, map))
    }

    /// The same for a transposed operator. Without a `target`, every tap becomes a site.
    pub(crate) fn up(
        &self,
        window: &Window,
        target: Option<&Self>,
        pooling: bool,
    ) -> Result<(Self, Map), SparseError> {
        let grid = self.grid().resampled(window.finer_stride(self.grid())?, None)?;
        let taps = window.taps(&grid, pooling)?;
        let fine = match target {
            Some(target) => self.require_target(target).map(|()| target.clone())?,
            None => self.derive(Derivation { grid: grid.clone(), rule: Rule::Spreading(taps) })?,
        };
        require_sparse!(
            fine.grid().stride() == grid.stride(),
            Mismatch,
            "the target's tensor stride is {:?}, but stride {:?} takes {:?} to {:?}",
            fine.grid().stride(),
            window.stride(),
            self.grid().stride(),
            grid.stride()
        );
        fine.map_to(self, taps).map(|map| (fine, map.reversed()))
    }

    fn require_target(&self, target: &Self) -> Result<(), SparseError> {
        require_sparse!(
            self.grid().axes() == target.grid().axes() && self.batch_size() == target.batch_size(),
            Mismatch,
            "the input has {} axes and batch size {}, but the target has {} and {}",
            self.grid().axes(),
            self.batch_size(),
            target.grid().axes(),
            target.batch_size()
        );
        Ok(())
    }
}
