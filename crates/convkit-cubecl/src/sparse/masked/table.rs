//! The neighbours of each tile of rows, at the taps that the tile needs.

use std::cmp::Reverse;
use std::sync::Arc;

use convkit_geometry::sparse::Links;
use cubecl::prelude::Runtime;

use crate::block::ABSENT;
use crate::gpu::{Buffer, Gpu};
use crate::map_streams::upload_key;
use crate::sparse::lists::{ANY_DEVICE, tap_lens};

/// Every layer has tiles of this many rows, so that all the layers of a map share one table.
pub(super) const TILE_ROWS: usize = 64;
/// A record is a tap, and then a row number or [`ABSENT`] for each row of a tile.
pub(super) const RECORD_LEN: usize = 1 + TILE_ROWS;
/// A mask has a bit for each tap.
const MOST_TAPS: usize = u32::BITS as usize;

/// A tile's first record names its own rows, and has no tap. Each further one names their sources.
pub(super) struct Table<T> {
    /// Each tile's first record, and then the end.
    pub starts: T,
    pub records: T,
}

/// Whether a table can hold the pairs: the taps fit a mask, and no row has two pairs of one tap.
pub(super) fn can_tabulate(links: &Links) -> bool {
    struct HasDistinctTaps(bool);
    let is_distinct = |row| {
        let taps = &links.taps()[links.pairs(row)];
        taps.iter().fold(0u32, |mask, tap| mask | 1 << tap).count_ones() as usize == taps.len()
    };
    let check = || HasDistinctTaps((0..links.rows()).all(is_distinct));
    links.tap_count() <= MOST_TAPS && links.attachment(ANY_DEVICE, check).0
}

/// The length of the records if every tile had every tap.
pub(super) fn longest_records(links: &Links) -> usize {
    links.rows().div_ceil(TILE_ROWS) * (1 + links.tap_count()) * RECORD_LEN
}

/// It is built and uploaded on first use, and freed with the map.
pub(super) fn table<R: Runtime>(gpu: &Gpu<R>, links: &Links) -> Arc<Table<Buffer>> {
    let tap_lens = tap_lens(links);
    links.attachment(upload_key(gpu), || {
        let Table { starts, records } = tabulate(links, &tap_lens.0);
        Table { starts: gpu.upload(&starts), records: gpu.upload(&records) }
    })
}

fn tabulate(links: &Links, tap_lens: &[usize]) -> Table<Vec<u32>> {
    let bits = tap_bits(tap_lens);
    let mut starts = vec![0];
    let mut records = Vec::new();
    for tile in sorted_rows(links, &bits).chunks(TILE_ROWS) {
        let own = add_record(&mut records, ABSENT);
        let mask = tile.iter().fold(0, |mask, row| mask | row.mask);
        let mut sources_of_tap = [0; MOST_TAPS];
        for tap in (0..bits.len()).filter(|&tap| mask & bits[tap] != 0) {
            sources_of_tap[tap] = add_record(&mut records, tap as u32);
        }
        for (place, row) in tile.iter().enumerate() {
            records[own + place] = row.number;
            for pair in links.pairs(row.number as usize) {
                let sources = sources_of_tap[usize::from(links.taps()[pair])];
                records[sources + place] = links.sources()[pair];
            }
        }
        starts.push((records.len() / RECORD_LEN) as u32);
    }
    Table { starts, records }
}

/// Appends a record in which every row is absent, and tells where its rows start.
fn add_record(records: &mut Vec<u32>, tap: u32) -> usize {
    records.push(tap);
    records.extend([ABSENT; TILE_ROWS]);
    records.len() - TILE_ROWS
}

/// Each tap's bit in a mask. The rarest get the top bits, so that sorting keeps them to few tiles.
fn tap_bits(tap_lens: &[usize]) -> Vec<u32> {
    let mut commonest_first: Vec<usize> = (0..tap_lens.len()).collect();
    commonest_first.sort_by_key(|&tap| Reverse(tap_lens[tap]));
    let mut bits = vec![0; tap_lens.len()];
    for (rank, tap) in commonest_first.into_iter().enumerate() {
        bits[tap] = 1 << rank;
    }
    bits
}

struct Row {
    mask: u32,
    number: u32,
}

/// By falling mask, so that the tiles with the most taps tend to start first.
fn sorted_rows(links: &Links, bits: &[u32]) -> Vec<Row> {
    let row = |number: usize| {
        let taps = links.taps()[links.pairs(number)].iter();
        Row {
            mask: taps.fold(0, |mask, &tap| mask | bits[usize::from(tap)]),
            number: number as u32,
        }
    };
    let mut rows: Vec<Row> = (0..links.rows()).map(row).collect();
    rows.sort_by_key(|row| Reverse(row.mask));
    rows
}

#[test]
fn rows_with_a_rare_tap_share_a_tile() {
    // All rows have tap 0, and every fourth has tap 1. In their own order, each tile would have both.
    let common: Vec<_> = (0..4 * TILE_ROWS).map(|row| (row, row)).collect();
    let rare: Vec<_> = common.iter().copied().step_by(4).collect();
    let rows = common.len();
    let map = convkit_geometry::sparse::Map::from_pairs(rows, rows, &[common, rare]).unwrap();
    let table = tabulate(map.links(), &tap_lens(map.links()).0);
    assert_eq!(table.starts, [0, 3, 5, 7, 9]);
    assert_eq!(table.records[2 * RECORD_LEN..][..4], [1, 0, 4, 8]);
}
