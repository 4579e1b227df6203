//! Runs operations on wgpu, in f32.

use convkit_cubecl::Gpu;
use convkit_geometry::Op;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuRuntime;

fn client() -> ComputeClient<WgpuRuntime> {
    WgpuRuntime::client(&Default::default())
}

pub fn gpu() -> Gpu<WgpuRuntime> {
    Gpu::new(&Default::default(), ElemType::Float(FloatKind::F32).into()).unwrap()
}

pub fn upload(values: &[f64]) -> Handle {
    // A buffer cannot be empty.
    let values = if values.is_empty() { &[0.0] } else { values };
    let values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
    client().create_from_slice(f32::as_bytes(&values))
}

fn download(handle: Handle, len: usize) -> Vec<f64> {
    let client = client();
    // Only this reports a launch that failed.
    cubecl::future::block_on(client.sync()).unwrap();
    let bytes = client.read_one(handle).unwrap();
    f32::from_bytes(&bytes)[..len].iter().map(|&value| value.into()).collect()
}

/// The results of `op`.
pub fn run(op: &Op, operands: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let operands: Vec<_> = operands.iter().map(|values| upload(values)).collect();
    let lens = op.result_lens();
    // The results are likely to reuse this memory, so an entry that is never written shows.
    drop(lens.iter().map(|&len| upload(&vec![f64::NAN; len])).collect::<Vec<_>>());
    let results = gpu().run(op, &operands).unwrap();
    results.into_iter().zip(lens).map(|(result, len)| download(result, len)).collect()
}

/// The right results of `op`.
pub fn reference(op: &Op, operands: &[Vec<f64>]) -> Vec<Vec<f64>> {
    convkit_reference::compute(op, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

/// `len` values that repeat `pattern`.
pub fn repeated(pattern: &[f32], len: usize) -> Vec<f64> {
    pattern.iter().cycle().take(len).map(|&value| value.into()).collect()
}
