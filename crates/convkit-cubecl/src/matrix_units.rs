//! The hardware that multiplies whole matrices: tensor cores, or cooperative matrices.

use cubecl::features::MmaConfig;
use cubecl::ir::{DeviceProperties, FloatKind, StorageType};

use crate::types::float;

/// One product that a device's matrix units compute, into f32 sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnits {
    /// The type of both factors.
    pub factor: StorageType,
    /// Rows and columns of the sums.
    pub side: usize,
    /// Terms of one product.
    pub depth: usize,
    /// Units that hold a matrix together.
    pub plane: usize,
}

impl MatrixUnits {
    /// The shared memory that our kernels need with them. Every device that has them has this much.
    pub(crate) const SHARED_BYTES: usize = 32 << 10;

    /// Those that take tensors of `element`. For f32, that means rounding to TF32.
    pub(crate) fn of(device: &DeviceProperties, element: StorageType) -> Option<Self> {
        let hardware = &device.hardware;
        let plane = hardware.plane_size_max as usize;
        // The kernels give each plane its own part of a tile, so they must know its size.
        let has_fixed_planes = hardware.plane_size_min == hardware.plane_size_max;
        if !has_fixed_planes || hardware.max_shared_memory_size < Self::SHARED_BYTES {
            return None;
        }
        let sum = float(FloatKind::F32);
        let factor = if element == sum { float(FloatKind::TF32) } else { element };
        let suits = |product: &&MmaConfig| {
            [product.a_type, product.b_type, product.cd_type] == [factor, factor, sum]
                && [(16, 16, 16), (16, 16, 8), (8, 8, 8)]
                    .contains(&(product.m, product.n, product.k))
                && plane.is_multiple_of(product.m as usize)
                && ((product.m * product.n) as usize).is_multiple_of(plane)
        };
        let products = device.features.matmul.cmma.iter().filter(suits);
        let largest = products.max_by_key(|product| (product.m, product.k))?;
        Some(Self { factor, side: largest.m as usize, depth: largest.k as usize, plane })
    }
}
