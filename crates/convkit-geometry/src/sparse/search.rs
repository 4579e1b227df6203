//! Finds the pairs of a kernel map by walking sorted keys.
//!
//! Taps that differ only on the last axis look at one run of the sorted sites. As the output moves
//! forward so does that run, so a cursor for each run replaces a lookup for each tap.

use rayon::prelude::*;

use super::keys::{Bounds, Keying, Point, point, with_keying};
use super::links::{accumulate, require_countable, split_rows};
use super::window::Taps;
use super::{Links, Sites, SparseError, TASK_ROWS};

/// The pairs of consecutive outputs, in site order.
struct Found {
    starts: Vec<u32>,
    pairs: Vec<(u32, u16)>,
}

/// For each `coarse` site, the `fine` sites at its taps, in site order.
pub(super) fn links(fine: &Sites, coarse: &Sites, taps: Taps) -> Result<Links, SparseError> {
    let mut reached = coarse.bounds();
    for (axis, taps) in taps.into_iter().enumerate() {
        reached.low[1 + axis] += taps.first;
        reached.high[1 + axis] += taps.offset(taps.count - 1);
    }
    let bounds: Bounds = reached.union(coarse.bounds()).union(fine.bounds());
    let found = with_keying!(bounds, |keying| search(keying, fine, coarse, taps));
    let total = found.iter().map(|found| found.pairs.len()).sum();
    require_countable("pairs", total)?;

    let mut ranks = vec![0; coarse.len()];
    (0..coarse.len()).for_each(|rank| ranks[coarse.row_at(rank)] = rank as u32);
    let pairs_of = |row: usize| {
        let (found, i) = (&found[ranks[row] as usize / TASK_ROWS], ranks[row] as usize % TASK_ROWS);
        &found.pairs[found.starts[i] as usize..found.starts[i + 1] as usize]
    };
    let mut starts = vec![0; coarse.len() + 1];
    starts[1..]
        .par_iter_mut()
        .with_min_len(TASK_ROWS)
        .enumerate()
        .for_each(|(row, count)| *count = pairs_of(row).len() as u32);
    accumulate(&mut starts);

    let (mut sources, mut pair_taps) = (vec![0; total], vec![0; total]);
    split_rows(&starts, TASK_ROWS, &mut sources, &mut pair_taps).into_par_iter().for_each(
        |(rows, sources, taps)| {
            let mut at = 0;
            for &pair in rows.flat_map(pairs_of) {
                (sources[at], taps[at]) = pair;
                at += 1;
            }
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

fn sorted_keys<K: Keying>(keying: &K, sites: &Sites) -> Vec<K::Key> {
    let keys = (0..sites.len())
        .into_par_iter()
        .with_min_len(TASK_ROWS)
        .map(|rank| keying.key(point(sites.site(sites.row_at(rank)))));
    // The last key stops every cursor.
    keys.chain([K::END]).collect()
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

    let inputs = sorted_keys(keying, fine);
    let own_keys = (!fine.is(coarse)).then(|| sorted_keys(keying, coarse));
    let outputs = &own_keys.as_ref().unwrap_or(&inputs)[..coarse.len()];
    let chunk = |outputs: &[K::Key]| {
        let start = |&[(low, _), _]: &[(K::Key, u16); 2]| {
            inputs.partition_point(|&key| key < K::moved(outputs[0], low))
        };
        let mut cursors: Vec<usize> = runs.iter().map(start).collect();
        let mut found = Found { starts: vec![0], pairs: Vec::with_capacity(8 * outputs.len()) };
        for &output in outputs {
            for (cursor, &[(low, first_tap), (high, _)]) in cursors.iter_mut().zip(&runs) {
                let (low, high) = (K::moved(output, low), K::moved(output, high));
                while inputs[*cursor] < low {
                    *cursor += 1;
                }
                for (rank, &input) in
                    (*cursor..).zip(&inputs[*cursor..]).take_while(|&(_, &input)| input <= high)
                {
                    // A window's reach fits 32 bits, and that division is the faster.
                    let (distance, step) =
                        (K::distance(low, input, 1 + last) as u32, along.step as u32);
                    if distance % step == 0 {
                        found.pairs.push((
                            fine.row_at(rank) as u32,
                            first_tap + ((distance / step) as usize * run_taps) as u16,
                        ));
                    }
                }
            }
            found.starts.push(found.pairs.len() as u32);
        }
        found
    };
    outputs.par_chunks(TASK_ROWS).map(chunk).collect()
}

/// The offset and first tap of each run, in site order, and the taps from one entry of a run to the
/// next. Taps are numbered with the first axis fastest.
fn runs(leading: &[super::window::AxisTaps]) -> (Vec<(Point, u16)>, usize) {
    let (mut runs, mut pitch) = (vec![([0; _], 0)], 1);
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
