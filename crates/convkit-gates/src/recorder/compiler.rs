//! Each target's shader language, from CubeCL's own compilers.

use std::fmt;

use cubecl::ir::{ElemType, StorageType};
use cubecl::prelude::KernelDefinition;
use cubecl::server::ExecutionMode;
use cubecl::wgpu::WgslCompiler;
use cubecl::{CompilationError, Compiler};
use cubecl_cpp::cuda::CudaDialect;
use cubecl_cpp::cuda::mma::CudaWmmaCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::target::Target;

/// A shader's text, and what it declares.
pub struct Code {
    text: String,
    pub(super) shared_bytes: usize,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Compiler for Target {
    type Representation = Code;
    type CompilationOptions = ();

    fn compile(
        &mut self,
        kernel: KernelDefinition,
        _: &(),
        mode: ExecutionMode,
        address: StorageType,
    ) -> Result<Code, CompilationError> {
        Ok(match self {
            Self::H100 => {
                let mut compiler = CppCompiler::<CudaDialect<CudaWmmaCompiler>>::default();
                let code = compiler.compile(kernel, &hopper_options(), mode, address)?;
                Code { text: code.to_string(), shared_bytes: code.shared_memory_size() }
            }
            Self::Webgpu => {
                let mut compiler = WgslCompiler::default();
                let code = compiler.compile(kernel, &Default::default(), mode, address)?;
                Code { text: code.to_string(), shared_bytes: code.shared_memory_bytes() }
            }
        })
    }

    fn elem_size(&self, element: ElemType) -> usize {
        element.size()
    }

    fn extension(&self) -> &'static str {
        match self {
            Self::H100 => "cu",
            Self::Webgpu => "wgsl",
        }
    }
}

/// Those that cubecl-cuda picks for compute capability 9.0.
fn hopper_options() -> CompilationOptions {
    let supports_features = CppSupportedFeatures {
        grid_constants: true,
        clusters: true,
        fast_math: true,
        fast_tanh: true,
        elect_sync: true,
    };
    CompilationOptions { warp_size: 32, supports_features }
}

/// Has wgpu's shader compiler check `source`, with f16 as the only extension.
pub(super) fn validate_wgsl(source: &str) -> Result<(), String> {
    let module =
        naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
    let capabilities = Capabilities::default() | Capabilities::SHADER_FLOAT16;
    let checked = Validator::new(ValidationFlags::all(), capabilities).validate(&module);
    checked.map(drop).map_err(|error| error.emit_to_string(source))
}

#[test]
fn wgsl_that_needs_an_extension_is_refused() {
    let shader = |ty| format!("@compute @workgroup_size(1) fn main() {{ var x: {ty}; }}");
    assert_eq!(validate_wgsl(&shader("f32")), Ok(()));
    assert!(validate_wgsl(&shader("f64")).is_err());
}
