//! Which convolutions to leave to Burn's implicit GEMM, which runs on a GPU's matrix units.
//!
//! That is cubek-convolution 0.2.0, and it gets some layers wrong without an error. Only layers that
//! its source shows to be right are handed over. Read it again when its version changes.

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use cubecl::features::MmaConfig;
use cubecl::ir::{DeviceProperties, ElemType, FloatKind};
use cubecl::prelude::*;

/// Channels along a side of the smallest matrix that the units multiply.
const MATRIX_SIDE: usize = 16;
/// cubek keeps one running f32 sum for each result. Up to this length, its error stays below that of
/// rounding the result to f16.
const LONGEST_SUM: usize = 1 << 14;

/// What the choice needs to know of a device.
#[derive(Clone, Debug)]
pub struct MatrixUnits {
    /// The products that they compute; none on a device without matrix units.
    pub products: Vec<MmaConfig>,
    /// Bits in the device's widest load.
    pub load_bits: usize,
}

/// Why a convolution stays on our own kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declined {
    /// Burn would lower f32 to TF32.
    NotHalfPrecision,
    /// The device cannot multiply this type into f32 sums.
    NoUnits,
    /// The caller chose Winograd's algorithm.
    Winograd,
    /// Burn has no such kernel, or the channels would not fill a matrix.
    NoKernel,
    /// Burn pads both ends of an axis alike.
    UnevenPadding,
    /// cubek never cuts a sum, and that of a weight gradient runs over the whole batch.
    LongSum,
    /// cubek checks positions only if there is padding, but an input gradient reads past the edge of
    /// the output's gradient without any.
    UncheckedPositions,
    /// cubek rounds an input gradient's output channels up to whole loads, but decides from the input
    /// channels whether to check them.
    UncheckedChannels,
}

impl MatrixUnits {
    /// Those of a device.
    pub fn of(device: &DeviceProperties) -> Self {
        Self {
            products: device.features.matmul.cmma.iter().copied().collect(),
            load_bits: device.hardware.load_width as usize,
        }
    }

    /// Whether to hand over `pass` on tensors of `element`.
    pub fn accept(
        &self,
        geometry: &ConvGeometry,
        pass: Pass,
        has_bias: bool,
        element: StorageType,
    ) -> Result<(), Declined> {
        let half_types = [FloatKind::F16, FloatKind::BF16].map(float);
        require(half_types.contains(&element), Declined::NotHalfPrecision)?;
        require(self.multiply(element), Declined::NoUnits)?;
        require(geometry.winograd().is_none(), Declined::Winograd)?;
        require(has_kernel(geometry), Declined::NoKernel)?;
        require(geometry.axes().iter().all(is_padded_evenly), Declined::UnevenPadding)?;
        let summed_channels = match pass {
            Pass::Forward => geometry.group_inputs(),
            Pass::InputGrad => {
                self.accept_input_grad(geometry, has_bias, element)?;
                geometry.group_outputs()
            }
            Pass::WeightGrad => return Err(Declined::LongSum),
        };
        require(summed_channels * geometry.taps() <= LONGEST_SUM, Declined::LongSum)
    }

    fn multiply(&self, element: StorageType) -> bool {
        let wanted = [element, element, float(FloatKind::F32)];
        self.products.iter().any(|unit| [unit.a_type, unit.b_type, unit.cd_type] == wanted)
    }

    /// This pass is also a transposed convolution's forward pass, which may have a bias.
    fn accept_input_grad(
        &self,
        geometry: &ConvGeometry,
        has_bias: bool,
        element: StorageType,
    ) -> Result<(), Declined> {
        let axes = geometry.axes();
        require(!has_bias && axes.iter().all(|axis| axis.stride == 1), Declined::NoKernel)?;
        // Padding on any one axis turns the checks on for all of them.
        let checks_positions = axes.iter().any(|axis| axis.pad_before > 0);
        require(checks_positions || geometry.is_pointwise(), Declined::UncheckedPositions)?;
        let load_channels = self.load_bits / element.size_bits();
        require(geometry.group_outputs().is_multiple_of(load_channels), Declined::UncheckedChannels)
    }

    /// Whether an operand with these `strides` is read correctly as it lies. If not, hand over a
    /// dense copy. It is a bias `[channels]`, or else has its channels on axis 1.
    pub fn can_read(strides: &[usize]) -> bool {
        match strides {
            // cubek ignores a bias's stride.
            [stride] => *stride == 1,
            // It reads neighbouring channels as vectors, but checks only the smallest of the other
            // strides for their alignment.
            [outer, 1, spatial @ ..] => {
                let others = || spatial.iter().chain([outer]).filter(|&&stride| stride > 0);
                let smallest = others().min().unwrap_or(&1);
                others().all(|stride| stride.is_multiple_of(*smallest))
            }
            // It makes its own copy of any other layout.
            _ => true,
        }
    }
}

fn float(kind: FloatKind) -> StorageType {
    ElemType::Float(kind).into()
}

fn require(holds: bool, otherwise: Declined) -> Result<(), Declined> {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// A batch of 2D or 3D images, in one group of enough channels.
fn has_kernel(geometry: &ConvGeometry) -> bool {
    let rank = geometry.result_shape(Pass::WeightGrad).len();
    let is_batched = geometry.result_shape(Pass::Forward).len() == rank;
    matches!(rank, 4 | 5)
        && is_batched
        && geometry.batch() > 0
        && geometry.groups() == 1
        && geometry.group_inputs().min(geometry.group_outputs()) >= MATRIX_SIDE
}

/// Whether as much padding after the input as before it gives this many outputs.
fn is_padded_evenly(axis: &Axis) -> bool {
    let padded = axis.input + 2 * axis.pad_before;
    let reach = (axis.kernel - 1) * axis.dilation + 1;
    padded.checked_sub(reach).is_some_and(|last_start| last_start / axis.stride + 1 == axis.output)
}
