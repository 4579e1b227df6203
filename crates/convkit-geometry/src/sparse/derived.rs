//! The sites that a set gives rise to on another grid.

use std::ops::Range;

use rayon::prelude::*;

use super::error::{SparseError, SparseErrorKind};
use super::grid::Grid;
use super::keys::Sorted;
use super::links::require_countable;
use super::list::SiteList;
use super::tasks::TASK_ROWS;
use super::window::Taps;

/// A set on `grid` that another set gives rise to.
#[derive(Clone, PartialEq)]
pub(super) struct Derivation {
    pub grid: Grid,
    pub rule: Rule,
}

#[derive(Clone, PartialEq)]
pub(super) enum Rule {
    /// Each site, floored to the grid.
    Floor,
    /// Every site of the bounded grid that has one at a tap.
    Reaching(Taps),
    /// Every tap of every site.
    Spreading(Taps),
}

impl Derivation {
    pub(super) fn apply(&self, from: &SiteList) -> Result<SiteList, SparseError> {
        let width = 1 + self.grid.axes();
        let distinct = |sites: Vec<i32>| Sorted::new(&sites, width).distinct(&sites, width);
        let most_each = match &self.rule {
            Rule::Floor => 1,
            Rule::Reaching(taps) | Rule::Spreading(taps) => {
                taps.iter().map(|taps| taps.count).product()
            }
        };
        if matches!(self.rule, Rule::Spreading(_)) {
            require_countable("pairs", from.len().saturating_mul(most_each))?;
        }
        let task_rows = (TASK_ROWS / most_each).max(64);
        let tasks = (0..from.len().div_ceil(task_rows)).into_par_iter().map(|task| {
            let ranks = task * task_rows..from.len().min((task + 1) * task_rows);
            // In site order a task's candidates mostly repeat each other, and are dropped early.
            let in_order = ranks.clone().map(|rank| from.row_at(rank));
            match &self.rule {
                Rule::Floor => self.floored(from, ranks),
                Rule::Reaching(taps) => self.at_taps(from, in_order, taps, -1).map(distinct),
                Rule::Spreading(taps) => self.at_taps(from, in_order, taps, 1).map(distinct),
            }
        });
        // Gathered first, so that the error is the first task's on any number of threads.
        let parts: Vec<Result<Vec<i32>, SparseError>> = tasks.collect();
        let candidates = parts.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
        require_countable("rows", candidates.len() / width)?;
        Ok(SiteList::new(self.grid.clone(), distinct(candidates), None))
    }

    fn floored(&self, from: &SiteList, rows: Range<usize>) -> Result<Vec<i32>, SparseError> {
        let width = 1 + self.grid.axes();
        let mut sites = from.coordinates[rows.start * width..rows.end * width].to_vec();
        for (row, site) in rows.zip(sites.chunks_exact_mut(width)) {
            for (value, &stride) in site[1..].iter_mut().zip(self.grid.stride()) {
                let excess = if stride.is_power_of_two() {
                    *value & (stride as i32 - 1)
                } else {
                    value.rem_euclid(stride as i32)
                };
                *value = narrow(from, row, i64::from(*value) - i64::from(excess))?;
            }
        }
        Ok(sites)
    }

    /// The sites of the grid that lie `direction` times a tap's offset from any of `rows`.
    fn at_taps(
        &self,
        from: &SiteList,
        rows: impl Iterator<Item = usize>,
        taps: &Taps,
        direction: i64,
    ) -> Result<Vec<i32>, SparseError> {
        let mut choices = vec![Vec::new(); self.grid.axes()];
        let mut sites = Vec::new();
        for row in rows {
            let site = from.site(row);
            for (axis, choices) in choices.iter_mut().enumerate() {
                let stride = self.grid.stride()[axis] as i64;
                let end = self.grid.shape().map(|shape| shape[axis] as i64 * stride);
                choices.clear();
                for tap in 0..taps[axis].count {
                    let value = i64::from(site[1 + axis]) + direction * taps[axis].offset(tap);
                    if end.is_none_or(|end| (0..end).contains(&value) && value % stride == 0) {
                        choices.push(narrow(from, row, value)?);
                    }
                }
            }
            for mut combination in 0..choices.iter().map(Vec::len).product() {
                sites.push(site[0]);
                for choices in &choices {
                    sites.push(choices[combination % choices.len()]);
                    combination /= choices.len();
                }
            }
        }
        Ok(sites)
    }
}

#[inline]
fn narrow(from: &SiteList, row: usize, value: i64) -> Result<i32, SparseError> {
    i32::try_from(value).map_err(|_| {
        SparseError::new(
            SparseErrorKind::InvalidSite,
            Some(row),
            format!(
                "row {row}, the site {:?}, gives the coordinate {value}, outside the range of i32",
                from.site(row)
            ),
        )
    })
}
