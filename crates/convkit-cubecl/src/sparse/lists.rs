//! A kernel map on a device. Each list is uploaded on first use, and freed with the map.

use std::sync::Arc;

use convkit_geometry::sparse::{Links, Map};
use cubecl::prelude::Runtime;

use crate::allocation::Allocation;
use crate::gpu::{Buffer, Gpu};
use crate::map_streams::upload_key;

/// The key of what a map keeps for plans, which is the same for every device.
pub(super) const ANY_DEVICE: u64 = 0;

/// The longest list that any kernel uploads of `map`.
pub(super) fn map_allocation(map: &Map) -> Allocation {
    let rows = map.input_rows().max(map.output_rows());
    Allocation::kernel_map(map.pair_count().max(rows + 1))
}

/// The pairs, sorted by result.
pub(super) struct ByRow {
    pub starts: Buffer,
    pub sources: Buffer,
}

/// The tap of each of those pairs, which only a convolution reads.
pub(super) struct Taps(pub Buffer);

/// The pairs, sorted by tap.
pub(super) struct ByTap {
    pub starts: Buffer,
    pub sources: Buffer,
    pub results: Buffer,
}

pub(super) fn by_row<R: Runtime>(gpu: &Gpu<R>, links: &Links) -> Arc<ByRow> {
    links.attachment(upload_key(gpu), || ByRow {
        starts: gpu.upload(links.starts()),
        sources: gpu.upload(links.sources()),
    })
}

pub(super) fn taps<R: Runtime>(gpu: &Gpu<R>, links: &Links) -> Arc<Taps> {
    links.attachment(upload_key(gpu), || {
        let taps: Vec<u32> = links.taps().iter().map(|&tap| tap.into()).collect();
        Taps(gpu.upload(&taps))
    })
}

pub(super) fn by_tap<R: Runtime>(gpu: &Gpu<R>, links: &Links) -> Arc<ByTap> {
    links.attachment(upload_key(gpu), || {
        let lists = links.by_tap(0..links.rows());
        ByTap {
            starts: gpu.upload(&lists.starts),
            sources: gpu.upload(&lists.sources),
            results: gpu.upload(&lists.results),
        }
    })
}

/// The most pairs of any result. The map keeps it, since every call is planned anew.
pub(super) fn longest_row(links: &Links) -> usize {
    struct LongestRow(usize);
    let lens = (0..links.rows()).map(|row| links.pairs(row).len());
    links.attachment(ANY_DEVICE, || LongestRow(lens.max().unwrap_or(0))).0
}

/// The number of pairs of each tap.
pub(super) struct TapLens(pub Vec<usize>);

/// They are kept likewise.
pub(super) fn tap_lens(links: &Links) -> Arc<TapLens> {
    links.attachment(ANY_DEVICE, || {
        let mut lens = vec![0; links.tap_count()];
        links.taps().iter().for_each(|&tap| lens[usize::from(tap)] += 1);
        TapLens(lens)
    })
}
