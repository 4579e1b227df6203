//! What the recorder was asked to do.

use std::fmt;

use anyhow::{Context, Result, anyhow};
use cubecl::CubeTask;
use cubecl::prelude::KernelId;
use cubecl::server::ExecutionMode;
use serde::Serialize;

use super::compiler::validate_wgsl;
use super::target::Target;

/// Everything since the log was last taken.
#[derive(Debug, Default)]
pub struct Log {
    /// In order.
    pub launches: Vec<Launch>,
    /// The bytes of each new buffer.
    pub allocations: Vec<u64>,
    /// Buffers written from the host.
    pub uploads: usize,
    /// Buffers read by the host.
    pub read_backs: usize,
}

/// One launch. Its shader is compiled only on request.
pub struct Launch {
    pub(super) target: Target,
    pub(super) kernel: Box<dyn CubeTask<Target>>,
    pub(super) mode: ExecutionMode,
    /// Along each axis, unless the device itself supplies them.
    pub cubes: Option<[u32; 3]>,
    /// Including the one in which CubeCL passes scalars and lengths.
    pub buffers: usize,
}

/// A kernel in its target's language.
#[derive(Debug, Serialize)]
pub struct Shader {
    /// Of its entry point.
    pub name: String,
    /// CUDA C++ or WGSL.
    pub source: String,
    /// In a cube.
    pub units: u32,
    /// Of a cube.
    pub shared_bytes: usize,
}

impl Launch {
    /// A real runtime compiles one shader for each of these.
    pub fn shader_id(&self) -> KernelId {
        let mut id = self.kernel.id();
        id.mode(self.mode);
        id
    }

    /// The Rust path of its kernel.
    pub fn kernel_path(&self) -> &'static str {
        self.kernel.name()
    }

    /// That path without its modules and generic arguments.
    pub fn kernel_name(&self) -> &'static str {
        let path = self.kernel_path();
        let path = path.split_once('<').map_or(path, |(plain, _)| plain);
        path.rsplit_once("::").map_or(path, |(_, name)| name)
    }

    /// Its shader. WGSL is also validated.
    pub fn compile(&self) -> Result<Shader> {
        let Self { mut target, ref kernel, mode, .. } = *self;
        let compiled = kernel.compile(&mut target, &(), mode, kernel.address_type())?;
        if target == Target::Webgpu {
            validate_wgsl(&compiled.source).map_err(|error| anyhow!("invalid WGSL: {error}"))?;
        }
        Ok(Shader {
            name: compiled.entrypoint_name,
            source: compiled.source,
            units: compiled.cube_dim.num_elems(),
            shared_bytes: compiled.repr.context("CubeCL kept no code")?.shared_bytes,
        })
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {:?} cubes", self.kernel_path(), self.cubes)
    }
}
