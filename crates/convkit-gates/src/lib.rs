//! Records what the GPU kernels would launch, without a GPU. `docs/gpu-gates.md` is its manual.

pub mod passes;
pub mod recorder;
pub mod report;
