//! Where the kernels of a row convolution find each step.

use convkit_geometry::row::RowGeometry;
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::context::Device;
use crate::gpu::{Buffer, Gpu};
use crate::grid::vector_width;
use crate::transpose::transposed;
use crate::types::U32;
use crate::windows::Slide;

kernel_argument! {
    Rows as RowsLaunch {
        batch: u32,
        columns: u32,
        time: Slide,
    }
}

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub geometry: RowGeometry,
    pub rows: Rows,
    /// Channels in a column.
    pub width: usize,
}

/// What the kernels of one call all read.
pub(super) struct Packed {
    /// `[taps, channels]`.
    pub weight: Buffer,
    /// The input and output steps of each item, if they differ between items.
    pub lengths: Option<Buffer>,
}

impl Layout {
    pub(super) fn new(geometry: &RowGeometry) -> Self {
        let width = if geometry.channels_first() { 1 } else { vector_width(geometry.channels()) };
        let rows = Rows {
            batch: geometry.batch() as u32,
            columns: (geometry.channels() / width) as u32,
            time: Slide::new(geometry.time()),
        };
        Self { geometry: geometry.clone(), rows, width }
    }

    /// Says what neighbouring units take.
    pub(super) fn name(&self) -> &'static str {
        if self.geometry.channels_first() { "TimeUnits" } else { "ChannelUnits" }
    }

    /// What [`Self::pack`] allocates.
    pub(super) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let lengths = if self.geometry.is_ragged() { 2 * self.geometry.batch() } else { 0 };
        vec![
            Allocation::packed_weight(self.geometry.weight_len(), device.element),
            Allocation::scratch(lengths, U32),
        ]
    }

    pub(super) fn pack<R: Runtime>(&self, gpu: &Gpu<R>, weight: &Buffer) -> Packed {
        let geometry = &self.geometry;
        let lengths = geometry.is_ragged().then(|| {
            let lens = (0..geometry.batch()).flat_map(|item| geometry.item_lens(item));
            gpu.upload(&lens.map(|len| len as u32).collect::<Vec<_>>())
        });
        let weight = transposed(gpu, weight, [geometry.channels(), geometry.time().kernel]);
        Packed { weight, lengths }
    }
}

/// The first step of a column of an item in a tensor of `steps`, and the pitch of its steps.
#[cube]
pub(super) fn locate(
    rows: Rows,
    item: u32,
    column: u32,
    steps: u32,
    #[comptime] channels_first: bool,
) -> (u32, u32) {
    if channels_first {
        ((item * rows.columns + column) * steps, 1u32.runtime())
    } else {
        (item * steps * rows.columns + column, rows.columns)
    }
}

/// The input and output steps of `item`.
#[cube]
pub(super) fn item_lens(rows: Rows, lengths: &ComptimeOption<Array<u32>>, item: u32) -> (u32, u32) {
    #[comptime]
    match lengths {
        ComptimeOption::Some(lengths) => {
            (lengths[2 * item as usize], lengths[2 * item as usize + 1])
        }
        ComptimeOption::None => (rows.time.input, rows.time.output),
    }
}
