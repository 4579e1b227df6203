//! Which convolutions to leave to Burn's implicit GEMM, which runs on a GPU's matrix units.
//!
//! That is cubek-convolution 0.2.0, and it gets some layers wrong without an error. Only layers that
//! its source shows to be right are handed over. Read it again when its version changes.

use convkit_geometry::Axis;
use convkit_geometry::conv::{Conv, ConvGeometry, Pass};
use cubecl::features::MmaConfig;
use cubecl::ir::{DeviceProperties, FloatKind, StorageType};

use crate::types::float;

/// Channels along a side of the smallest matrix that the units multiply.
const MATRIX_SIDE: usize = 16;
/// cubek keeps one running f32 sum for each result. Up to this length, its error stays below that of
/// rounding the result to f16.
const LONGEST_SUM: usize = 1 << 14;

/// What the choice needs to know of a device.
#[derive(Clone, Debug, Default)]
pub struct MatrixUnits {
    /// The products that they compute; none on a device without matrix units.
    pub products: Vec<MmaConfig>,
    /// Bits in the device's widest load.
    pub load_bits: usize,
}

/// Why an operator stays on our own kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Declined {
    /// That includes a weight gradient: cubek would not split its sum over the whole batch.
    #[error("it is neither a convolution nor its transpose")]
    OtherOperator,
    /// Burn would lower f32 to TF32.
    #[error("its type is not f16 or bf16")]
    NotHalfPrecision,
    /// The device has no such units, or only ones that sum in half precision.
    #[error("the device cannot multiply matrices of its type into f32 sums")]
    NoUnits,
    /// The context names one of our own kernels.
    #[error("another kernel is forced")]
    OtherKernelForced,
    /// The caller chose Winograd's algorithm.
    #[error("it uses Winograd's algorithm")]
    Winograd,
    /// A second kernel would take another pass over memory, and round twice.
    #[error("Burn's kernel applies no residual or activation")]
    Epilogue,
    /// Burn has no such kernel, or the channels would not fill a matrix.
    #[error("Burn has no kernel for its rank, groups, stride or bias, or it has too few channels")]
    NoKernel,
    /// Burn pads both ends of an axis alike.
    #[error("its padding is not symmetric")]
    UnevenPadding,
    /// cubek never splits a sum.
    #[error("its sums have more than {LONGEST_SUM} terms")]
    LongSum,
    /// cubek checks positions only if there is padding, but an input gradient reads past the edge of
    /// the output's gradient without any.
    #[error("it is an input gradient without padding")]
    UncheckedPositions,
    /// cubek rounds an input gradient's output channels up to whole loads, but decides from the input
    /// channels whether to check them.
    #[error("it is an input gradient whose output channels do not fill whole loads")]
    UncheckedChannels,
}

impl Declined {
    /// Whether no change of the layer's shape or options would help, so that it is not worth a log.
    pub(crate) fn is_routine(self) -> bool {
        matches!(self, Self::OtherOperator | Self::NotHalfPrecision | Self::NoUnits)
    }
}

impl MatrixUnits {
    /// Those of a device.
    pub fn of(device: &DeviceProperties) -> Self {
        Self {
            products: device.features.matmul.cmma.iter().copied().collect(),
            load_bits: device.hardware.load_width as usize,
        }
    }

    /// Whether to hand over `conv` on tensors of `element`.
    ///
    /// # Errors
    ///
    /// With the first reason not to.
    pub fn accept(&self, conv: &Conv, element: StorageType) -> Result<(), Declined> {
        let Conv { geometry, transposed, epilogue } = conv;
        let half_types = [FloatKind::F16, FloatKind::BF16].map(float);
        require(half_types.contains(&element), Declined::NotHalfPrecision)?;
        require(self.multiply(element), Declined::NoUnits)?;
        require(geometry.winograd().is_none(), Declined::Winograd)?;
        require(!epilogue.is_fused(), Declined::Epilogue)?;
        require(has_kernel(geometry), Declined::NoKernel)?;
        require(geometry.axes().iter().all(is_padded_evenly), Declined::UnevenPadding)?;
        let summed_channels = if *transposed {
            self.accept_input_grad(geometry, epilogue.bias, element)?;
            geometry.group_outputs()
        } else {
            geometry.group_inputs()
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
