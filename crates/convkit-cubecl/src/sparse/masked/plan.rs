//! When the masked product is used, its grid, and its launch.

#![allow(unsafe_code)]

use convkit_geometry::sparse::Links;
use cubecl::prelude::Runtime;

use super::kernel::{Layout, masked};
use super::staging::staging;
use super::table::{TILE_ROWS, can_tabulate, longest_records, table};
use crate::allocation::Allocation;
use crate::block::{Machine, Staging};
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::cubes;
use crate::split_k::add_up_any;
use crate::types::U32;

/// With fewer channels on either side, a stage in registers costs more to load than to multiply.
const FEWEST_CHANNELS: usize = 16;

#[derive(Clone, Debug)]
pub(in crate::sparse) struct MaskedPlan {
    staging: Staging,
    layout: Layout,
    cubes: usize,
    /// Zero if the sums are not split.
    partial_len: usize,
    records_len: usize,
}

impl MaskedPlan {
    /// From and to so many `channels`. Nothing if no table holds the pairs, or a tile would not pay.
    pub(in crate::sparse) fn new(
        links: &Links,
        channels: [usize; 2],
        context: &Context,
    ) -> Option<Self> {
        let [sources, results] = channels;
        let machine = Machine::new(channels, context);
        let pays = machine.matrices.is_some() || sources.min(results) >= FEWEST_CHANNELS;
        let records_len = longest_records(links);
        if !pays || context.device.check_len(records_len, U32).is_err() || !can_tabulate(links) {
            return None;
        }
        let staging = staging(channels, machine);
        let row_tiles = links.rows().div_ceil(TILE_ROWS);
        let tiles = row_tiles * results.div_ceil(staging.blocking.columns.len());

        // A split takes whole taps.
        let taps = links.tap_count();
        let tap_stages = sources.div_ceil(staging.terms());
        let result_len = links.rows() * results;
        let wanted_taps =
            staging.split_stages(taps * tap_stages, tiles, &context.tuning) / tap_stages;
        let most_splits = (context.partial_sums() / result_len).max(1);
        let split_taps = wanted_taps.max(taps.div_ceil(most_splits));
        if split_taps * tap_stages > staging.most_stages() {
            return None;
        }
        let splits = taps.div_ceil(split_taps);
        let layout = Layout {
            sources: sources as u32,
            results: results as u32,
            row_tiles: row_tiles as u32,
            splits: splits as u32,
        };
        let partial_len = if splits > 1 { splits * result_len } else { 0 };
        Some(Self { staging, layout, cubes: tiles * splits, partial_len, records_len })
    }

    pub(in crate::sparse) fn name(&self) -> &'static str {
        if self.staging.blocking.matrices.is_some() { "MaskedMatrices" } else { "Masked" }
    }

    pub(in crate::sparse) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let partial_sums = Allocation::scratch(self.partial_len, device.accumulator());
        vec![Allocation::kernel_map(self.records_len), partial_sums]
    }

    pub(in crate::sparse) fn upload_map<R: Runtime>(gpu: &Gpu<R>, links: &Links) {
        table(gpu, links);
    }

    /// The `weight` is `[taps, channels of a result, channels of a source]`.
    ///
    /// # Safety
    ///
    /// The `links` must be the planned ones, and the buffers must have the lengths that they give.
    pub(in crate::sparse) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        links: &Links,
        [features, weight]: [&Buffer; 2],
        destination: Destination,
    ) {
        let staging = self.staging;
        let table = table(gpu, links);
        let partial_sums = gpu.empty(self.partial_len, gpu.accumulator);
        // SAFETY: a table names only rows and taps of its links, the kernel checks every channel, and
        // the partial sums hold a whole output for each split.
        unsafe {
            masked::launch_unchecked(
                &gpu.client,
                cubes(self.cubes),
                staging.blocking.cube_dim(),
                staging.left.load_width,
                staging.left.panel.width(),
                features.arg(),
                weight.arg(),
                table.starts.arg(),
                table.records.arg(),
                destination.epilogue_arg(),
                destination.results_arg(),
                partial_sums.arg(),
                self.layout.arg(),
                staging,
                [gpu.element, gpu.accumulator, staging.blocking.factor(gpu.accumulator)],
            );
        }
        add_up_any(gpu, &partial_sums, destination);
    }
}
