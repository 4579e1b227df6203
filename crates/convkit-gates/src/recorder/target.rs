//! The devices that the recorder can claim to be.

use cubecl::device::{Device, DeviceId};
use cubecl::features::{Plane, TypeUsage};
use cubecl::ir::{
    AddressType, DeviceProperties, ElemType, FloatKind, HardwareProperties, IntKind,
    MemoryDeviceProperties, UIntKind,
};
use cubecl::profile::TimingMethod;
use cubecl_cpp::DialectWmmaCompiler;
use cubecl_cpp::cuda::arch::CudaArchitecture;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;

/// Sets our devices apart from those of CubeCL's own runtimes.
const DEVICE_TYPE: u16 = 0x7ec0;

/// A described device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Target {
    /// An NVIDIA H100 under CUDA, with `cmma` for f16, bf16 and TF32.
    #[default]
    H100,
    /// WebGPU's default limits, with f16 and without matrix units.
    Webgpu,
}

impl Target {
    pub(super) const ALL: [Self; 2] = [Self::H100, Self::Webgpu];

    pub(super) fn properties(self) -> DeviceProperties {
        match self {
            Self::H100 => h100(),
            Self::Webgpu => webgpu(),
        }
    }
}

impl Device for Target {
    fn from_id(id: DeviceId) -> Self {
        Self::ALL[usize::from(id.index_id)]
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: DEVICE_TYPE, index_id: *self as u16 }
    }
}

/// What cubecl-cuda registers for one, less `mma`, asynchronous copies and TMA.
fn h100() -> DeviceProperties {
    let hardware = HardwareProperties {
        load_width: 128,
        plane_size_min: 32,
        plane_size_max: 32,
        max_bindings: 1024,
        max_shared_memory_size: 227 << 10,
        max_cube_count: (i32::MAX as u32, 65_535, 65_535),
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1024, 64),
        num_streaming_multiprocessors: Some(132),
        num_tensor_cores: Some(4),
        min_tensor_cores_dim: Some(8),
        num_cpu_cores: None,
        max_vector_size: usize::MAX,
    };
    let memory = MemoryDeviceProperties { max_page_size: 20 << 30, alignment: 512 };
    let mut device =
        DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System);
    cubecl_cpp::register_supported_types(&mut device);
    device.register_type_usage(ElemType::Float(FloatKind::TF32), TypeUsage::Conversion);
    let products = CudaWmmaCompiler::supported_wmma_combinations(&CudaArchitecture { version: 90 });
    cubecl_cpp::shared::register_wmma_features(products, &mut device);
    device.features.memory_reinterpret = true;
    device.features.alignment = true;
    device.features.plane = Plane::Ops | Plane::Sync | Plane::NonUniformControlFlow;
    device
}

fn webgpu() -> DeviceProperties {
    let hardware = HardwareProperties {
        load_width: 128,
        plane_size_min: 4,
        plane_size_max: 128,
        max_bindings: 7,
        max_shared_memory_size: 16 << 10,
        max_cube_count: (65_535, 65_535, 65_535),
        max_units_per_cube: 256,
        max_cube_dim: (256, 256, 64),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        max_vector_size: 4,
    };
    let memory = MemoryDeviceProperties { max_page_size: 128 << 20, alignment: 256 };
    let mut device =
        DeviceProperties::new(Default::default(), memory, hardware, TimingMethod::System);
    device.register_address_type(AddressType::U32);
    let types = [
        ElemType::Bool,
        ElemType::UInt(UIntKind::U32),
        ElemType::Int(IntKind::I32),
        ElemType::Float(FloatKind::F32),
        ElemType::Float(FloatKind::F16),
    ];
    for element in types {
        device.register_type_usage(element, TypeUsage::all());
    }
    device
}
