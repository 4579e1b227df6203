//! Everything besides its operator that a plan depends on.

use cubecl::ir::{DeviceProperties, StorageType};
use cubecl::prelude::Runtime;

use crate::error::Unsupported;
use crate::matrix_units::MatrixUnits;
use crate::tuning::Tuning;
use crate::types::accumulator;

/// Kernels index with 32 bits, and need room to step past the end.
const MAX_ELEMENTS: u64 = i32::MAX as u64;

/// WebGPU's default limit on a cube's shared memory.
pub(crate) const WEBGPU_SHARED_BYTES: usize = 16 << 10;

/// A device, and the number type to compute in. A test can describe one that it does not have.
#[derive(Clone, Debug)]
pub struct Device {
    /// The type of the call's tensors.
    pub element: StorageType,
    /// Whether the device can compute in that type.
    pub has_element: bool,
    /// The most bytes in one buffer.
    pub buffer_bytes: u64,
    /// What multiplies whole matrices of that type, if anything does.
    pub matrix_units: Option<MatrixUnits>,
}

impl Device {
    /// Describes a real device.
    pub fn of(properties: &DeviceProperties, element: StorageType) -> Self {
        Self {
            element,
            has_element: properties.supports_type(element),
            buffer_bytes: properties.memory.max_page_size,
            matrix_units: MatrixUnits::of(properties, element),
        }
    }

    pub(crate) fn accumulator(&self) -> StorageType {
        accumulator(self.element)
    }

    /// Refuses a buffer that is too large for the device or the kernels.
    pub(crate) fn check_len(&self, len: usize, element: StorageType) -> Result<(), Unsupported> {
        let limit = (self.buffer_bytes / element.size() as u64).min(MAX_ELEMENTS) as usize;
        if len > limit { Err(Unsupported::TooLarge { len, limit }) } else { Ok(()) }
    }
}

/// What a [`Plan`](crate::Plan) is made for.
#[derive(Clone, Debug)]
pub struct Context {
    /// Where it will run.
    pub device: Device,
    /// Its block sizes and budgets.
    pub tuning: Tuning,
    /// The name of the kernel that it must use, in place of the one that its shape would pick.
    pub forced: Option<&'static str>,
    /// Whether products may round f32 factors to TF32, to reach the matrix units.
    pub allows_tf32: bool,
    /// Whether the steps of a product's stage are written out one by one. It changes no result.
    pub unrolls_stages: bool,
    /// The shared memory that a product in registers may take.
    pub shared_bytes: usize,
}

impl Context {
    /// With the default tuning and no kernel forced, as wgpu needs it.
    pub fn new(device: Device) -> Self {
        Self {
            device,
            tuning: Tuning::default(),
            forced: None,
            allows_tf32: false,
            unrolls_stages: false,
            shared_bytes: WEBGPU_SHARED_BYTES,
        }
    }

    /// The same for a real device, and tensors of `element`.
    pub fn of<R: Runtime>(device: &R::Device, element: StorageType) -> Self {
        let client = R::client(device);
        let context = Self::new(Device::of(client.properties(), element));
        // wgpu's compilers take seconds for a stage that is written out, so its drivers get a loop.
        if R::name(&client).starts_with("wgpu") {
            return context;
        }
        // Two cubes must fit a multiprocessor.
        let shared_bytes = client.properties().hardware.max_shared_memory_size / 2;
        Self { unrolls_stages: true, shared_bytes, ..context }
    }

    /// With the kernel of this name, or no plan at all.
    #[must_use]
    pub fn forcing(self, kernel: &'static str) -> Self {
        Self { forced: Some(kernel), ..self }
    }

    /// Those that products may use.
    pub(crate) fn matrix_units(&self) -> Option<MatrixUnits> {
        let keeps_type = |units: &MatrixUnits| units.factor == self.device.element;
        self.device.matrix_units.filter(|units| self.allows_tf32 || keeps_type(units))
    }

    /// The most partial sums that a product may keep.
    pub(crate) fn partial_sums(&self) -> usize {
        self.tuning.split_k_bytes / self.device.accumulator().size()
    }
}
