//! Finds the pairs of a kernel map by walking sorted keys.
//!
//! Taps that differ only on the last axis look at one run of the sorted sites. As the output moves
//! forward so does that run, so a cursor for each run replaces a lookup for each tap.

use rayon::prelude::*;

use super::error::SparseError;
use super::keys::{Keying, Point, Wide, point};
use super::links::{Links, accumulate, require_countable, split_rows};
use super::list::SiteList;
use super::tasks::TASK_ROWS;
use super::window::{AxisTaps, Taps};

/// An input's rank in site order, and the tap that reaches it.
type Pair = (u32, u16);

/// The pairs of consecutive outputs, in site order.
struct Found {
    starts: Vec<u32>,
    pairs: Vec<Pair>,
}

/// For each `coarse` site, the `fine` sites at its taps, in site order.
pub(super) fn links(fine: &SiteList, coarse: &SiteList, taps: Taps) -> Result<Links, SparseError> {
    let mut reached = coarse.bounds;
    for (axis, taps) in taps.into_iter().enumerate() {
        reached.low[1 + axis] += taps.first;
        reached.high[1 + axis] += taps.offset(taps.count - 1);
    }
    let found = match reached.union(coarse.bounds).union(fine.bounds).packed() {
        Some(packed) => search(&packed, fine, coarse, taps),
        None => search(&Wide, fine, coarse, taps),
    };
    let total = found.iter().map(|found| found.pairs.len()).sum();
    require_countable("pairs", total)?;

    let mut ranks = vec![0; coarse.len()];
    (0..coarse.len()).for_each(|rank| ranks[coarse.row_at(rank)] = rank as u32);
    let pairs_of = |row: usize| {
        let found = &found[ranks[row] as usize / TASK_ROWS];
        let i = ranks[row] as usize % TASK_ROWS;
        &found.pairs[found.starts[i] as usize..found.starts[i + 1] as usize]
    };
    let mut starts = vec![0; coarse.len() + 1];
    starts[1..]
        .par_iter_mut()
        .with_min_len(TASK_ROWS)
        .enumerate()
        .for_each(|(row, count)| *count = pairs_of(row).len() as u32);
    accumulate(&mut starts);

    let mut sources = vec![0; total];
    let mut pair_taps = vec![0; total];
    split_rows(&starts, TASK_ROWS, &mut sources, &mut pair_taps).into_par_iter().for_each(
        |(rows, sources, taps)| {
            rows.flat_map(pairs_of).enumerate().for_each(|(at, &(rank, tap))| {
                sources[at] = fine.row_at(rank as usize) as u32;
                taps[at] = tap;
            });
        },
    );
    let tap_count = taps.iter().map(|taps| taps.count).product();
    Ok(Links::new(fine.len(), tap_count, starts, sources, pair_taps))
}

/// What each task finds for its [`TASK_ROWS`] outputs.
fn search<K: Keying>(keying: &K, fine: &SiteList, coarse: &SiteList, taps: Taps) -> Vec<Found> {
    let last_axis = LastAxis::new(fine, coarse, taps);
    let inputs = sorted_keys(keying, fine, last_axis.taps + 1);
    let own_keys = (!std::ptr::eq(fine, coarse)).then(|| sorted_keys(keying, coarse, 0));
    let outputs = &own_keys.as_ref().unwrap_or(&inputs)[..coarse.len()];
    let runs = runs(keying, &taps[..fine.grid.axes()]);
    let walker = Walker::<K> { inputs: &inputs, runs: &runs, last_axis };
    outputs.par_chunks(TASK_ROWS).map(|outputs| walker.walk(outputs)).collect()
}

/// Followed by `ends` keys that stop every cursor.
fn sorted_keys<K: Keying>(keying: &K, sites: &SiteList, ends: usize) -> Vec<K::Key> {
    let ranks = (0..sites.len() + ends).into_par_iter().with_min_len(TASK_ROWS);
    ranks
        .map(|rank| {
            if rank < sites.len() {
                keying.key(point(sites.site(sites.row_at(rank))))
            } else {
                K::END
            }
        })
        .collect()
}

/// Taps that differ only on the last axis.
struct TapRun<Key> {
    /// From an output to the first of them.
    low: Key,
    /// From an output to the last of them.
    high: Key,
    first_tap: u16,
}

/// The runs of a window, in site order. Taps are numbered with the first axis fastest.
fn runs<K: Keying>(keying: &K, taps: &[AxisTaps]) -> Vec<TapRun<K::Key>> {
    let last = taps.len() - 1;
    let mut firsts: Vec<(Point, u16)> = vec![([0; _], 0)];
    let mut pitch = 1;
    for (axis, taps) in taps[..last].iter().enumerate() {
        let extended = |(mut offset, tap): (Point, u16), i: usize| {
            offset[1 + axis] = taps.offset(i);
            (offset, tap + (i * pitch) as u16)
        };
        firsts = firsts
            .into_iter()
            .flat_map(|first| (0..taps.count).map(move |i| extended(first, i)))
            .collect();
        pitch *= taps.count;
    }
    let key_at = |mut offset: Point, entry: usize| {
        offset[1 + last] = taps[last].offset(entry);
        keying.offset(offset)
    };
    let run = |(offset, first_tap)| TapRun {
        low: key_at(offset, 0),
        high: key_at(offset, taps[last].count - 1),
        first_tap,
    };
    firsts.into_iter().map(run).collect()
}

/// What all runs share.
#[derive(Clone, Copy)]
struct LastAxis {
    /// Its place in a [`Point`].
    column: usize,
    /// The entries of a run.
    taps: usize,
    /// The distance from one entry to the next. A window's reach fits 32 bits.
    step: u32,
    /// The difference of their tap numbers.
    tap_pitch: u16,
    /// Whether every site in a run is a tap, and there are few enough to look at them all.
    is_short: bool,
}

impl LastAxis {
    fn new(fine: &SiteList, coarse: &SiteList, taps: Taps) -> Self {
        let last = fine.grid.axes() - 1;
        let along = taps[last];
        let step = along.step as u32;
        let on_lattice = |sites: &SiteList| sites.grid.stride()[last].is_multiple_of(step as usize);
        let is_short = along.count <= 8
            && step.is_power_of_two()
            && on_lattice(fine)
            && on_lattice(coarse)
            && along.first % along.step == 0;
        let tap_pitch = taps[..last].iter().map(|taps| taps.count).product::<usize>() as u16;
        Self { column: 1 + last, taps: along.count, step, tap_pitch, is_short }
    }

    /// An entry past the run's end gives a number that is never kept, so it may wrap.
    #[inline]
    fn tap(self, first_tap: u16, entry: u32) -> u16 {
        first_tap.wrapping_add((entry as u16).wrapping_mul(self.tap_pitch))
    }
}

/// Moves a cursor for each run through the sorted inputs.
///
/// The usual steps and hits take no branch: real scans make them unpredictable.
struct Walker<'a, K: Keying> {
    inputs: &'a [K::Key],
    runs: &'a [TapRun<K::Key>],
    last_axis: LastAxis,
}

impl<K: Keying> Walker<'_, K> {
    /// The pairs of these sorted outputs, of which there is at least one.
    fn walk(&self, outputs: &[K::Key]) -> Found {
        let start = |run: &TapRun<K::Key>| {
            self.inputs.partition_point(|&key| key < K::moved(outputs[0], run.low))
        };
        let mut cursors: Vec<usize> = self.runs.iter().map(start).collect();
        let mut found = Found { starts: vec![0], pairs: Vec::with_capacity(8 * outputs.len()) };
        let mut pairs = vec![(0, 0); self.runs.len() * self.last_axis.taps + 1];
        for &output in outputs {
            let mut len = 0;
            for (cursor, run) in cursors.iter_mut().zip(self.runs) {
                let low = K::moved(output, run.low);
                let high = K::moved(output, run.high);
                *cursor = self.advance(*cursor, low);
                let placed = TapRun { low, high, first_tap: run.first_tap };
                len = self.append(&placed, *cursor, &mut pairs, len);
            }
            found.pairs.extend_from_slice(&pairs[..len]);
            found.starts.push(found.pairs.len() as u32);
        }
        found
    }

    /// The first input from `cursor` on that is not below `low`.
    #[inline(always)]
    fn advance(&self, mut cursor: usize, low: K::Key) -> usize {
        cursor += self.inputs[cursor..][..2].iter().filter(|&&input| input < low).count();
        while self.inputs[cursor] < low {
            cursor += 1;
        }
        cursor
    }

    /// Adds the pairs of a run that has been moved to its output to the first `len` of `pairs`, and
    /// returns their new number. Every candidate is written, and only a hit is counted.
    #[inline(always)]
    fn append(
        &self,
        run: &TapRun<K::Key>,
        cursor: usize,
        pairs: &mut [Pair],
        mut len: usize,
    ) -> usize {
        let axis = self.last_axis;
        let candidates = (cursor as u32..).zip(&self.inputs[cursor..]);
        let distance = |input| K::distance(run.low, input, axis.column) as u32;
        if axis.is_short {
            for (rank, &input) in candidates.take(axis.taps) {
                let entry = distance(input) >> axis.step.trailing_zeros();
                pairs[len] = (rank, axis.tap(run.first_tap, entry));
                len += usize::from(input <= run.high);
            }
        } else {
            for (rank, &input) in candidates.take_while(|&(_, &input)| input <= run.high) {
                let distance = distance(input);
                pairs[len] = (rank, axis.tap(run.first_tap, distance / axis.step));
                len += usize::from(distance.is_multiple_of(axis.step));
            }
        }
        len
    }
}
