//! The output sites of an operator, and its map.

use rayon::prelude::*;

use super::keys::Sorted;
use super::links::require_countable;
use super::window::{AxisTaps, Taps};
use super::{Grid, MAX_AXES, Map, Sites, SparseError, TASK_ROWS, Window};
use crate::require_sparse;

/// A set on `grid` that another set gives rise to.
#[derive(Clone, PartialEq)]
pub(super) struct Derivation {
    grid: Grid,
    rule: Rule,
}

#[derive(Clone, PartialEq)]
enum Rule {
    /// Each site, floored to the grid.
    Floor,
    /// Every site of the bounded grid that has one at a tap.
    Reaching(Taps),
    /// Every tap of every site.
    Spreading(Taps),
}

#[doc(hidden)]
impl Sites {
    /// The outputs of a convolution or pool over these sites, which are `target` if given, and the
    /// map to them.
    pub fn down(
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
    pub fn up(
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
            "the target's tensor stride is {:?}, but stride {:?} takes {:?} to {:?}",
            fine.grid().stride(),
            window.stride(),
            self.grid().stride(),
            grid.stride()
        );
        fine.map_to(self, taps).map(|map| (fine, map.reversed()))
    }

    fn require_target(&self, target: &Self) -> Result<(), SparseError> {
        let [own, other] = [self, target].map(|sites| (sites.grid().axes(), sites.batch_size()));
        require_sparse!(
            own == other,
            "the input has {} axes and batch size {}, but the target has {} and {}",
            own.0,
            own.1,
            other.0,
            other.1
        );
        Ok(())
    }
}

impl Derivation {
    pub(super) fn apply(&self, from: &Sites) -> Result<Sites, SparseError> {
        let width = 1 + self.grid.axes();
        let most_each = match &self.rule {
            Rule::Floor => 1,
            Rule::Reaching(taps) | Rule::Spreading(taps) => {
                taps.iter().map(|taps| taps.count).product()
            }
        };
        if matches!(self.rule, Rule::Spreading(_)) {
            require_countable("pairs", from.len().saturating_mul(most_each))?;
        }
        // In site order, so that a task's candidates mostly repeat each other and are dropped early.
        let task_rows = (4 * TASK_ROWS / most_each).max(1);
        let tasks = (0..from.len().div_ceil(task_rows)).into_par_iter().map(|task| {
            let ranks = task * task_rows..from.len().min((task + 1) * task_rows);
            let candidates = self.candidates(from, ranks.map(|rank| from.row_at(rank)))?;
            Ok(Sorted::new(&candidates, width).distinct(&candidates, width))
        });
        let parts: Vec<Result<Vec<i32>, SparseError>> = tasks.collect();
        let candidates = parts.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        require_countable("rows", candidates.len() / width)?;
        Ok(Sites::build(
            self.grid.clone(),
            Sorted::new(&candidates, width).distinct(&candidates, width),
            None,
        ))
    }

    fn candidates(
        &self,
        from: &Sites,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Vec<i32>, SparseError> {
        let (axes, mut sites) = (self.grid.axes(), Vec::new());
        let mut choices: [Vec<i32>; MAX_AXES] = Default::default();
        for row in rows {
            let site = from.site(row);
            for (axis, choices) in choices[..axes].iter_mut().enumerate() {
                choices.clear();
                for value in self.along(axis, site[1 + axis].into()) {
                    let overflow = |_| {
                        SparseError::new(format!(
                            "row {row}, the site {site:?}, gives the coordinate {value}, outside the range of i32"
                        ))
                    };
                    choices.push(i32::try_from(value).map_err(overflow)?);
                }
            }
            for mut combination in 0..choices[..axes].iter().map(Vec::len).product() {
                sites.push(site[0]);
                for choices in &choices[..axes] {
                    sites.push(if let [only] = choices[..] {
                        only
                    } else {
                        choices[combination % choices.len()]
                    });
                    combination = if combination == 0 { 0 } else { combination / choices.len() };
                }
            }
        }
        Ok(sites)
    }

    /// The coordinates that `value` gives rise to on one axis.
    fn along(&self, axis: usize, value: i64) -> impl Iterator<Item = i64> {
        let stride = self.grid.stride()[axis] as i64;
        let (taps, direction) = match &self.rule {
            Rule::Floor => (AxisTaps { count: 1, first: value.rem_euclid(stride), step: 0 }, -1),
            Rule::Reaching(taps) => (taps[axis], -1),
            Rule::Spreading(taps) => (taps[axis], 1),
        };
        let end = self
            .grid
            .shape()
            .filter(|_| self.rule != Rule::Floor)
            .map(|shape| shape[axis] as i64 * stride);
        let on_grid = move |value: &i64| {
            end.is_none_or(|end| (0..end).contains(value) && value % stride == 0)
        };
        (0..taps.count).map(move |tap| value + direction * taps.offset(tap)).filter(on_grid)
    }
}
