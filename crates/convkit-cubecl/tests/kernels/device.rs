//! Runs operators on wgpu, in f32.

use std::sync::{PoisonError, RwLock};

use convkit_cubecl::{Context, Plan};
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named, Operand, Operands};
use convkit_reference::Sample;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuRuntime;

/// Inputs or outputs. Indices are held as f64 too.
pub type Values = Named<Vec<f64>>;

/// A test that measures the device's memory takes this for writing, and all others for reading.
pub static MEMORY: RwLock<()> = RwLock::new(());

pub fn client() -> ComputeClient<WgpuRuntime> {
    WgpuRuntime::client(&Default::default())
}

pub fn context() -> Context {
    Context::of::<WgpuRuntime>(&Default::default(), ElemType::Float(FloatKind::F32).into())
}

/// Only this reports a launch that failed.
pub fn sync() {
    cubecl::future::block_on(client().sync()).unwrap();
}

fn upload(kind: Kind, values: &[f64]) -> Operand<Handle, Handle> {
    // A buffer cannot be empty.
    let values = if values.is_empty() { &[0.0] } else { values }.iter();
    match kind {
        Kind::Element | Kind::Wide => {
            let floats: Vec<_> = values.map(|&value| value as f32).collect();
            Operand::Float(client().create_from_slice(f32::as_bytes(&floats)))
        }
        Kind::Index => {
            let indices: Vec<_> = values.map(|&value| value as i32).collect();
            Operand::Index(client().create_from_slice(i32::as_bytes(&indices)))
        }
    }
}

pub fn upload_inputs(op: &Op, inputs: &Values) -> Operands<Handle, Handle> {
    op.inputs().map(|name, spec| upload(spec.kind, &inputs[name]))
}

fn download(output: Operand<Handle, Handle>, len: usize) -> Vec<f64> {
    let read = |handle| client().read_one(handle).unwrap();
    match output.map(read, read) {
        Operand::Float(bytes) => f32::from_bytes(&bytes)[..len].iter().map(|&x| x.into()).collect(),
        Operand::Index(bytes) => i32::from_bytes(&bytes)[..len].iter().map(|&x| x.into()).collect(),
    }
}

/// The outputs of `op`, as `context` plans it.
pub fn run_in(context: &Context, op: &Op, inputs: &Values) -> Values {
    let _shared = MEMORY.read().unwrap_or_else(PoisonError::into_inner);
    let plan = Plan::new(op, context).unwrap();
    let inputs = upload_inputs(op, inputs);
    let specs = op.outputs();
    // The outputs are likely to reuse this memory, so an entry that is never written shows.
    drop(specs.as_ref().map(|_, spec| upload(Kind::Element, &vec![f64::NAN; spec.len()])));
    let outputs = plan.run::<WgpuRuntime>(&Default::default(), inputs).unwrap();
    sync();
    outputs.map(|name, output| download(output, specs[name].len()))
}

/// The outputs of `op`.
pub fn run(op: &Op, inputs: &Values) -> Values {
    run_in(&context(), op, inputs)
}

/// Compares the kernels with the reference.
#[track_caller]
pub fn check_in(context: &Context, sample: &Sample) {
    let outputs = run_in(context, &sample.op, &sample.inputs);
    let path = context.forced.unwrap_or("wgpu");
    sample.assert_results(&outputs, sample.f32_tolerance(), path);
}

/// `len` values that repeat `pattern`.
pub fn repeated(pattern: &[f32], len: usize) -> Vec<f64> {
    pattern.iter().cycle().take(len).map(|&value| value.into()).collect()
}

/// Tells -0 from 0, and lets NaN equal itself.
pub fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}
