//! Finds the pairs of a kernel map by walking sorted keys.
//!
//! Taps that differ only on the last axis look at one run of the sorted sites. As the output moves
//! forward so does that run, so a cursor for each run replaces a lookup for each tap.

use rayon::prelude::*;

use super::keys::{Keying, Point, Wide, point};
use super::links::{accumulate, require_countable, split_rows};
use super::tasks::TASK_ROWS;
use super::window::{AxisTaps, Taps};
use super::{Links, Sites, SparseError};

/// The pairs of consecutive outputs, in site order.
struct Found {
    starts: Vec<u32>,
    /// The input's rank in site order, and the tap.
    pairs: Vec<(u32, u16)>,
}

/// For each `coarse` site, the `fine` sites at its taps, in site order.
pub(super) fn links(fine: &Sites, coarse: &Sites, taps: Taps) -> Result<Links, SparseError> {
    let mut reached = coarse.bounds();
    for (axis, taps) in taps.into_iter().enumerate() {
        reached.low[1 + axis] += taps.first;
        reached.high[1 + axis] += taps.offset(taps.count - 1);
    }
    let found = match reached.union(coarse.bounds()).union(fine.bounds()).packed() {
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
                (sources[at], taps[at]) = (fine.row_at(rank as usize) as u32, tap);
            });
        },
    );
    Ok(Links::new(
        fine.len(),
        taps.iter().map(|taps| taps.count).product(),
        starts,
        sources,
        pair_taps,
    ))
}

/// Followed by `ends` keys that stop every cursor.
fn sorted_keys<K: Keying>(keying: &K, sites: &Sites, ends: usize) -> Vec<K::Key> {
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

fn search<K: Keying>(keying: &K, fine: &Sites, coarse: &Sites, taps: Taps) -> Vec<Found> {
    let last = fine.grid().axes() - 1;
    let along = taps[last];
    let (runs, run_taps) = runs(&taps[..last]);
    let ends = |(mut offset, tap): (Point, u16)| {
        [0, along.count - 1].map(|end| {
            offset[1 + last] = along.offset(end);
            (keying.offset(offset), tap)
        })
    };
    let runs: Vec<_> = runs.into_iter().map(ends).collect();

    // A window's reach fits 32 bits.
    let step = along.step as u32;
    let column = 1 + last;
    let tap_at =
        |first: u16, entry: u32| first.wrapping_add((entry as u16).wrapping_mul(run_taps as u16));
    // Then every site in a run is a tap, and there are few enough to look at them all.
    let on_lattice = |sites: &Sites| sites.grid().stride()[last].is_multiple_of(step as usize);
    let is_short = along.count <= 8
        && step.is_power_of_two()
        && on_lattice(fine)
        && on_lattice(coarse)
        && along.first % along.step == 0;

    let inputs = sorted_keys(keying, fine, along.count + 1);
    let own_keys = (!fine.is(coarse)).then(|| sorted_keys(keying, coarse, 0));
    let outputs = &own_keys.as_ref().unwrap_or(&inputs)[..coarse.len()];
    let chunk = |outputs: &[K::Key]| {
        let start = |&[(low, _), _]: &[(K::Key, u16); 2]| {
            inputs.partition_point(|&key| key < K::moved(outputs[0], low))
        };
        let mut cursors: Vec<usize> = runs.iter().map(start).collect();
        let mut found = Found { starts: vec![0], pairs: Vec::with_capacity(8 * outputs.len()) };
        let mut own = vec![(0, 0); runs.len() * along.count + 1];
        for &output in outputs {
            let mut len = 0;
            for (cursor, &[(low, first_tap), (high, _)]) in cursors.iter_mut().zip(&runs) {
                let low = K::moved(output, low);
                let high = K::moved(output, high);
                // The usual steps and hits take no branch: real scans make them unpredictable.
                *cursor += inputs[*cursor..][..2].iter().filter(|&&input| input < low).count();
                while inputs[*cursor] < low {
                    *cursor += 1;
                }
                let run = (*cursor as u32..).zip(&inputs[*cursor..]);
                if is_short {
                    for (rank, &input) in run.take(along.count) {
                        let entry = K::distance(low, input, column) as u32 >> step.trailing_zeros();
                        own[len] = (rank, tap_at(first_tap, entry));
                        len += usize::from(input <= high);
                    }
                } else {
                    for (rank, &input) in run.take_while(|&(_, &input)| input <= high) {
                        let distance = K::distance(low, input, column) as u32;
                        own[len] = (rank, tap_at(first_tap, distance / step));
                        len += usize::from(distance.is_multiple_of(step));
                    }
                }
            }
            found.pairs.extend_from_slice(&own[..len]);
            found.starts.push(found.pairs.len() as u32);
        }
        found
    };
    outputs.par_chunks(TASK_ROWS).map(chunk).collect()
}

/// The offset and first tap of each run, in site order, and the taps from one entry of a run to the
/// next. Taps are numbered with the first axis fastest.
fn runs(leading: &[AxisTaps]) -> (Vec<(Point, u16)>, usize) {
    let mut runs = vec![([0; _], 0)];
    let mut pitch = 1;
    for (axis, taps) in leading.iter().enumerate() {
        let extended = |(mut offset, tap): (Point, u16), i: usize| {
            offset[1 + axis] = taps.offset(i);
            (offset, tap + (i * pitch) as u16)
        };
        runs = runs
            .into_iter()
            .flat_map(|run| (0..taps.count).map(move |i| extended(run, i)))
            .collect();
        pitch *= taps.count;
    }
    (runs, pitch)
}
