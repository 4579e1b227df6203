//! What a device offers a cube's product.

use crate::context::{Context, WEBGPU_SHARED_BYTES};
use crate::matrix_units::MatrixUnits;

/// Channels with fewer pairs between them would leave a matrix almost empty.
const FEWEST_MATRIX_PAIRS: usize = 16;
/// The totals of a usual cube, and its panels.
const ROOM_FOR_TOTALS: usize = (32 << 10) + WEBGPU_SHARED_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Machine {
    /// Without them, the product is in registers.
    pub matrices: Option<MatrixUnits>,
    /// Whether the steps of a stage are written out one by one.
    pub unrolls: bool,
    /// Whether the second level of the sums is in shared memory. That frees a quarter of the registers.
    pub(super) shares_totals: bool,
    pub(super) shared_bytes: usize,
}

impl Machine {
    /// For a product between so many channels.
    pub(crate) fn new([inputs, outputs]: [usize; 2], context: &Context) -> Self {
        let matrices = context.matrix_units().filter(|_| inputs * outputs >= FEWEST_MATRIX_PAIRS);
        // The sizes are counted in f32, so wider sums get only their share.
        let widening = context.device.accumulator().size() / size_of::<f32>();
        let for_registers = (context.shared_bytes / widening).max(WEBGPU_SHARED_BYTES);
        Self {
            matrices,
            // Written out, the loads of TF32 matrices all start early and run out of registers.
            unrolls: context.unrolls_stages && matrices.is_none_or(|units| units.factor.size() < 4),
            shares_totals: matrices.is_none() && for_registers >= ROOM_FOR_TOTALS,
            shared_bytes: matrices.map_or(for_registers, |_| MatrixUnits::SHARED_BYTES),
        }
    }
}
