//! Sites as keys that sort in site order, and to which an offset can be added.

use rayon::prelude::*;

use super::MAX_AXES;
use super::tasks::TASK_ROWS;

/// A batch index and coordinates, or an offset of them. Unused axes come last and are 0.
pub(super) type Point = [i64; 1 + MAX_AXES];

#[inline]
pub(super) fn point(site: &[i32]) -> Point {
    std::array::from_fn(|column| site.get(column).map_or(0, |&value| value.into()))
}

/// A box around some sites.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub low: Point,
    pub high: Point,
}

impl Bounds {
    pub(super) fn of(rows: &[i32], width: usize) -> Self {
        let mut low = [0; _];
        let mut high = [0; _];
        for column in 0..width.min(rows.len()) {
            let values = rows[column..].iter().step_by(width);
            let (least, most) = values.fold((i32::MAX, i32::MIN), |(least, most), &value| {
                (least.min(value), most.max(value))
            });
            low[column] = least.into();
            high[column] = most.into();
        }
        Self { low, high }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            low: std::array::from_fn(|i| self.low[i].min(other.low[i])),
            high: std::array::from_fn(|i| self.high[i].max(other.high[i])),
        }
    }

    /// Numbers the box's points in order, unless there are too many.
    pub(super) fn packed(self) -> Option<Packed> {
        let mut pitches = [0; _];
        let mut volume = 1i64;
        for column in (0..=MAX_AXES).rev() {
            pitches[column] = volume;
            volume = volume.checked_mul(self.high[column] - self.low[column] + 1)?;
        }
        Some(Packed { low: self.low, pitches, volume })
    }
}

/// A way to turn the points of a box into keys.
pub(super) trait Keying: Sync {
    type Key: Copy + Ord + Send + Sync;
    /// Above every point's key.
    const END: Self::Key;

    fn key(&self, point: Point) -> Self::Key;
    fn offset(&self, offset: Point) -> Self::Key;
    /// The point must stay inside the box.
    fn moved(key: Self::Key, offset: Self::Key) -> Self::Key;
    /// Between two points that differ only in the last axis in use, which is `column`.
    /// For other keys the result means nothing.
    fn distance(from: Self::Key, to: Self::Key, column: usize) -> i64;
}

/// One integer for a point: any real scene.
pub(super) struct Packed {
    low: Point,
    pitches: Point,
    volume: i64,
}

impl Keying for Packed {
    type Key = i64;
    const END: i64 = i64::MAX;

    #[inline]
    fn key(&self, point: Point) -> i64 {
        self.offset(std::array::from_fn(|column| point[column] - self.low[column]))
    }

    #[inline]
    fn offset(&self, offset: Point) -> i64 {
        offset.iter().zip(self.pitches).map(|(offset, pitch)| offset * pitch).sum()
    }

    #[inline]
    fn moved(key: i64, offset: i64) -> i64 {
        key + offset
    }

    #[inline]
    fn distance(from: i64, to: i64, _: usize) -> i64 {
        to.wrapping_sub(from)
    }
}

/// The point itself, for sites so far apart that their box has over 2^63 points.
pub(super) struct Wide;

impl Keying for Wide {
    type Key = Point;
    const END: Point = [i64::MAX; _];

    fn key(&self, point: Point) -> Point {
        point
    }

    fn offset(&self, offset: Point) -> Point {
        offset
    }

    fn moved(key: Point, offset: Point) -> Point {
        std::array::from_fn(|column| key[column] + offset[column])
    }

    fn distance(from: Point, to: Point, column: usize) -> i64 {
        to[column].wrapping_sub(from[column])
    }
}

/// The standard library's sort, which is several times faster than rayon's, on parts cut at medians.
fn sort<K: Ord + Send>(keys: &mut [K], threads: usize) {
    if threads < 2 || keys.len() < 4 * TASK_ROWS || keys.is_sorted() {
        return keys.sort_unstable();
    }
    let (low, _, high) = keys.select_nth_unstable(keys.len() / 2);
    rayon::join(|| sort(low, threads.div_ceil(2)), || sort(high, threads.div_ceil(2)));
}

/// Rows grouped by site.
pub(super) struct Sorted {
    /// The rows in site order; those of one site keep their own order.
    pub rows: Vec<u32>,
    /// Where each site starts in `rows`, and then the end.
    pub starts: Vec<u32>,
}

impl Sorted {
    pub(super) fn new(rows: &[i32], width: usize) -> Self {
        let row_bits = (rows.len() / width).next_power_of_two().ilog2();
        match Bounds::of(rows, width)
            .packed()
            .filter(|packed| packed.volume.leading_zeros() > row_bits)
        {
            // With the row in the key's low bits, the sort compares single integers.
            Some(packed) => {
                let join = |site, row| packed.key(site) << row_bits | i64::from(row);
                Self::by(rows, width, join, |key| {
                    (key >> row_bits, (key & ((1 << row_bits) - 1)) as u32)
                })
            }
            None => Self::by(rows, width, |site, row| (site, row), |key| key),
        }
    }

    fn by<K: Copy + Ord + Send, S: Eq>(
        rows: &[i32],
        width: usize,
        join: impl Fn(Point, u32) -> K + Sync,
        split: impl Fn(K) -> (S, u32),
    ) -> Self {
        let sites = rows.par_chunks_exact(width).with_min_len(TASK_ROWS).enumerate();
        let mut keys: Vec<K> = sites.map(|(row, site)| join(point(site), row as u32)).collect();
        sort(&mut keys, rayon::current_num_threads());

        // Without a branch, since whether a site repeats is unpredictable.
        let mut starts = vec![0; keys.len() + 1];
        let mut count = keys.len().min(1);
        for i in 1..keys.len() {
            starts[count] = i as u32;
            count += usize::from(split(keys[i]).0 != split(keys[i - 1]).0);
        }
        starts[count] = keys.len() as u32;
        starts.truncate(count + 1);
        Self { starts, rows: keys.into_iter().map(|key| split(key).1).collect() }
    }

    /// Each site once, in order.
    pub(super) fn distinct(&self, rows: &[i32], width: usize) -> Vec<i32> {
        let mut distinct = vec![0; (self.starts.len() - 1) * width];
        distinct.par_chunks_exact_mut(width).zip(&self.starts).with_min_len(TASK_ROWS).for_each(
            |(site, &start)| {
                site.copy_from_slice(&rows[self.rows[start as usize] as usize * width..][..width]);
            },
        );
        distinct
    }
}
