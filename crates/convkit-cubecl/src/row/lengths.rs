//! The lengths of a ragged batch's items, on the device.

use convkit_geometry::row::RowGeometry;
use cubecl::prelude::Runtime;

use crate::allocation::Allocation;
use crate::gpu::{Buffer, Gpu};
use crate::types::U32;

/// For each item, the end of the inputs that its windows read, and then its outputs.
pub(super) struct Lengths(Option<Buffer>);

impl Lengths {
    pub(super) fn allocation(geometry: &RowGeometry) -> Allocation {
        Allocation::scratch(if geometry.is_ragged() { 2 * geometry.batch() } else { 0 }, U32)
    }

    pub(super) fn upload<R: Runtime>(gpu: &Gpu<R>, geometry: &RowGeometry) -> Self {
        let ends = |item| {
            let [inputs, outputs] = geometry.item_lens(item);
            [inputs.min(geometry.time().inputs_read(outputs)) as u32, outputs as u32]
        };
        let all_ends = || (0..geometry.batch()).flat_map(ends).collect::<Vec<_>>();
        Self(geometry.is_ragged().then(|| gpu.upload(&all_ends())))
    }

    /// Nothing unless the batch is ragged.
    pub(super) fn buffer(&self) -> Option<&Buffer> {
        self.0.as_ref()
    }
}
