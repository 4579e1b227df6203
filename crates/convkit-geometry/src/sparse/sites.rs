//! A set of sites, and what has been derived from it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use super::derived::Derivation;
use super::error::{SparseError, SparseErrorKind};
use super::grid::Grid;
use super::keys::Sorted;
use super::links::get_or_build;
use super::list::SiteList;
use super::map::Map;
use super::search;
use super::tasks::in_pool;
use super::window::Taps;
use crate::require_sparse;

/// Distinct integer sites in a batch of grids, one for each row of a sparse tensor.
///
/// Clones share everything. The coarser sets and the kernel maps that operators derive are kept
/// with the set, found again by their full geometry, and freed with its last clone.
#[derive(Clone)]
pub struct Sites(Arc<Set>);

struct Set {
    list: SiteList,
    derived: Mutex<Vec<(Derivation, Sites)>>,
    /// Maps from this set to a coarser or equal one, which is not kept alive for them.
    maps: Mutex<Vec<(Taps, Weak<Set>, Map)>>,
    /// The finer sets that keep a map to this one.
    mapped_from: Mutex<Vec<Weak<Set>>>,
    levels: OnceLock<Vec<Map>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Set {
    fn drop(&mut self) {
        for fine in locked(&self.mapped_from).iter().filter_map(Weak::upgrade) {
            locked(&fine.maps).retain(|(_, coarse, _)| coarse.strong_count() > 0);
        }
    }
}

impl Sites {
    /// From rows of a batch index and one coordinate for each axis, laid end to end. The rows keep
    /// their order.
    ///
    /// # Errors
    ///
    /// If a row does not lie on the grid or within `i32`, or two rows are the same site.
    pub fn new<T: Copy + Into<i64>>(coordinates: &[T], grid: Grid) -> Result<Self, SparseError> {
        let (grid, coordinates) = grid.admit(coordinates)?;
        let width = 1 + grid.axes();
        let Sorted { rows, starts } =
            in_pool(coordinates.len() / width, || Sorted::new(&coordinates, width));
        if let Some(shared) = starts.windows(2).find(|site| site[1] - site[0] > 1) {
            let [first, second] = [0, 1].map(|i| rows[shared[0] as usize + i] as usize);
            let site = &coordinates[first * width..][..width];
            return Err(SparseError::new(
                SparseErrorKind::DuplicateSite,
                Some(first.max(second)),
                format!(
                    "rows {first} and {second} are both the site {site:?}; use `Voxels` to merge duplicates"
                ),
            ));
        }
        let order = (!rows.is_sorted()).then_some(rows);
        Ok(Self::of(SiteList::new(grid, coordinates, order)))
    }

    pub(super) fn of(list: SiteList) -> Self {
        Self(Arc::new(Set {
            list,
            derived: Mutex::default(),
            maps: Mutex::default(),
            mapped_from: Mutex::default(),
            levels: OnceLock::new(),
        }))
    }

    /// The number of sites.
    pub fn len(&self) -> usize {
        self.0.list.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.list.coordinates.is_empty()
    }

    /// The number of batch items, empty ones included.
    pub fn batch_size(&self) -> usize {
        self.grid().batch_size()
    }

    /// The axes, the tensor stride and any bounds.
    #[inline]
    pub fn grid(&self) -> &Grid {
        &self.0.list.grid
    }

    /// Every row's batch index and coordinates, end to end. Coordinates are always in units of the
    /// finest grid, so they are multiples of the tensor stride.
    pub fn coordinates(&self) -> &[i32] {
        &self.0.list.coordinates
    }

    /// One row's batch index and coordinates.
    ///
    /// # Panics
    ///
    /// If there is no such row.
    #[inline]
    pub fn site(&self, row: usize) -> &[i32] {
        self.0.list.site(row)
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Built without the lock, which rayon could re-enter; of two racing threads the first one's stays.
    pub(super) fn derive(&self, derivation: Derivation) -> Result<Self, SparseError> {
        let find = |derived: &[(Derivation, Self)]| {
            derived.iter().find(|entry| entry.0 == derivation).map(|entry| entry.1.clone())
        };
        if let Some(found) = find(&locked(&self.0.derived)) {
            return Ok(found);
        }
        let built = Self::of(in_pool(self.len(), || derivation.apply(&self.0.list))?);
        let mut derived = locked(&self.0.derived);
        Ok(find(&derived).unwrap_or_else(|| {
            derived.push((derivation.clone(), built.clone()));
            built
        }))
    }

    /// The map from this set to `coarse`. Built as in [`Self::derive`].
    pub(super) fn map_to(&self, coarse: &Self, taps: Taps) -> Result<Map, SparseError> {
        let target = Arc::downgrade(&coarse.0);
        let find = |maps: &[(Taps, Weak<Set>, Map)]| {
            maps.iter()
                .find(|entry| entry.0 == taps && entry.1.ptr_eq(&target))
                .map(|entry| entry.2.clone())
        };
        if let Some(found) = find(&locked(&self.0.maps)) {
            return Ok(found);
        }
        let links = in_pool(coarse.len(), || search::links(&self.0.list, &coarse.0.list, taps))?;
        let built = Map::new(links);
        let mut sources = locked(&coarse.0.mapped_from);
        sources.retain(|fine| fine.strong_count() > 0);
        sources.push(Arc::downgrade(&self.0));
        drop(sources);
        let mut maps = locked(&self.0.maps);
        Ok(find(&maps).unwrap_or_else(|| {
            maps.push((taps, target.clone(), built.clone()));
            built
        }))
    }
}

/// What `burn-convkit` builds its operators from.
impl Sites {
    /// Fails unless the two have the same site in every row.
    pub(crate) fn require_same(&self, other: &Self) -> Result<(), SparseError> {
        if self.is(other) {
            return Ok(());
        }
        require_sparse!(
            self.grid() == other.grid(),
            Mismatch,
            "the site sets lie on different grids: {:?} and {:?}",
            self.grid(),
            other.grid()
        );
        require_sparse!(
            self.len() == other.len(),
            Mismatch,
            "the site sets differ: one has {} rows, the other {}",
            self.len(),
            other.len()
        );
        match (0..self.len()).find(|&row| self.site(row) != other.site(row)) {
            Some(row) => Err(SparseError::new(
                SparseErrorKind::Mismatch,
                Some(row),
                format!(
                    "the site sets differ at row {row}: {:?} and {:?}",
                    self.site(row),
                    other.site(row)
                ),
            )),
            None => Ok(()),
        }
    }

    /// The rows that `keep` marks, in their order, and the map that selects them.
    pub(crate) fn pruned(&self, keep: &[bool]) -> Result<(Self, Map), SparseError> {
        require_sparse!(
            keep.len() == self.len(),
            Mismatch,
            "the mask has {} entries, but there are {} rows",
            keep.len(),
            self.len()
        );
        let kept: Vec<u32> =
            (0..).zip(keep).filter_map(|(row, &keep)| keep.then_some(row)).collect();
        let coordinates = kept.iter().flat_map(|&row| self.site(row as usize)).copied().collect();
        let order = self.0.list.order.as_ref().map(|order| {
            let mut new_rows = vec![0; self.len()];
            (0..).zip(&kept).for_each(|(new_row, &row)| new_rows[row as usize] = new_row);
            order
                .iter()
                .filter(|&&row| keep[row as usize])
                .map(|&row| new_rows[row as usize])
                .collect()
        });
        let list = SiteList::new(self.grid().clone(), coordinates, order);
        Ok((Self::of(list), Map::selecting(self.len(), kept)))
    }

    /// The rows of each batch item.
    pub(crate) fn item_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.batch_size()];
        (0..self.len()).for_each(|row| sizes[self.site(row)[0] as usize] += 1);
        sizes
    }

    /// Maps that, one after another, merge each item's rows into one. Each merges only a few, so
    /// that one large item is still summed in parallel and accurately.
    pub(crate) fn levels_to_items(&self) -> &[Map] {
        const FAN_IN: usize = 128;
        get_or_build::<Vec<_>>(&self.0.levels, || {
            let mut levels = Vec::new();
            let mut sizes = self.item_sizes();
            let mut sources: Vec<u32> =
                (0..self.len()).map(|rank| self.0.list.row_at(rank) as u32).collect();
            loop {
                let last = sizes.iter().all(|&size| size <= FAN_IN);
                let mut starts = vec![0];
                for size in &mut sizes {
                    let first = starts[starts.len() - 1];
                    let groups = if last { 1 } else { size.div_ceil(FAN_IN) };
                    starts.extend(
                        (1..=groups).map(|group| first + (*size).min(group * FAN_IN) as u32),
                    );
                    *size = groups;
                }
                let groups = (0..starts.len() as u32 - 1).collect();
                levels.push(Map::grouping(
                    sources.len(),
                    starts,
                    std::mem::replace(&mut sources, groups),
                ));
                if last {
                    return levels;
                }
            }
        })
    }
}

impl fmt::Debug for Sites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sites").field("len", &self.len()).field("grid", self.grid()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sparse::Window;

    fn line(coordinates: &[i32]) -> Sites {
        Sites::new(&coordinates.iter().flat_map(|&x| [0, x]).collect::<Vec<_>>(), Grid::new(1))
            .unwrap()
    }

    #[test]
    fn a_down_layer_a_pool_and_an_up_layer_share_one_map() {
        let fine = line(&[3, 0, 1, 9]);
        let window = Window::new([2]).with_stride([2]);
        let (coarse, down) = fine.down(&window, None, false).unwrap();
        let (pooled, pool) = fine.down(&window, None, true).unwrap();
        let (_, up) = coarse.up(&window, Some(&fine), false).unwrap();
        assert!(coarse.is(&pooled) && down.shares_storage(&pool) && down.shares_storage(&up));
        assert_eq!((up.input_rows(), up.output_rows()), (3, 4));
    }

    #[test]
    fn sets_and_maps_are_freed_with_their_last_user() {
        let kept = line(&[0, 1]);
        let passing = line(&[1, 2]);
        kept.down(&Window::new([3]), Some(&passing), false).unwrap();
        assert_eq!(locked(&kept.0.maps).len(), 1);
        drop(passing);
        assert_eq!(locked(&kept.0.maps).len(), 0);

        let window = Window::new([3]).with_stride([2]);
        kept.down(&Window::new([3]), None, false).unwrap();
        let coarse = kept.down(&window, None, false).unwrap().0;
        let generated = coarse.up(&window, None, false).unwrap().0;
        let all = [kept, coarse, generated].map(|sites| Arc::downgrade(&sites.0));
        assert!(all.iter().all(|set| set.strong_count() == 0));
    }
}
