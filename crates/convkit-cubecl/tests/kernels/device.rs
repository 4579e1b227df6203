//! Runs operators on wgpu, in f32 or f16.

use std::sync::{PoisonError, RwLock};

use convkit_cubecl::{Context, Plan};
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named, Operand, Operands, Spec};
use convkit_reference::Sample;
use cubecl::ir::{ElemType, FloatKind, StorageType};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuRuntime;
use half::f16;

/// Inputs or outputs. Indices are held as f64 too.
pub type Values = Named<Vec<f64>>;

/// A test that measures the device's memory takes this for writing, and all others for reading.
pub static MEMORY: RwLock<()> = RwLock::new(());

pub fn client() -> ComputeClient<WgpuRuntime> {
    WgpuRuntime::client(&Default::default())
}

pub fn context() -> Context {
    context_for(FloatKind::F32)
}

pub fn context_for(kind: FloatKind) -> Context {
    Context::of::<WgpuRuntime>(&Default::default(), ElemType::Float(kind).into())
}

fn is_half(kind: Kind, element: StorageType) -> bool {
    kind == Kind::Element && element == ElemType::Float(FloatKind::F16).into()
}

/// Only this reports a launch that failed.
pub fn sync() {
    cubecl::future::block_on(client().sync()).unwrap();
}

fn upload(kind: Kind, element: StorageType, values: &[f64]) -> Operand<Handle, Handle> {
    // A buffer cannot be empty.
    let values = if values.is_empty() { &[0.0] } else { values }.iter();
    match kind {
        _ if is_half(kind, element) => {
            let halves: Vec<_> = values.map(|&value| f16::from_f64(value)).collect();
            Operand::Float(client().create_from_slice(f16::as_bytes(&halves)))
        }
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

/// In f32.
pub fn upload_inputs(op: &Op, inputs: &Values) -> Operands<Handle, Handle> {
    upload_as(context().device.element, op, inputs)
}

fn upload_as(element: StorageType, op: &Op, inputs: &Values) -> Operands<Handle, Handle> {
    op.inputs().map(|name, spec| upload(spec.kind, element, &inputs[name]))
}

fn download(output: Operand<Handle, Handle>, spec: &Spec, element: StorageType) -> Vec<f64> {
    let len = spec.len();
    let read = |handle| client().read_one(handle).unwrap();
    match output.map(read, read) {
        Operand::Float(bytes) if is_half(spec.kind, element) => {
            f16::from_bytes(&bytes)[..len].iter().map(|&x| x.into()).collect()
        }
        Operand::Float(bytes) => f32::from_bytes(&bytes)[..len].iter().map(|&x| x.into()).collect(),
        Operand::Index(bytes) => i32::from_bytes(&bytes)[..len].iter().map(|&x| x.into()).collect(),
    }
}

/// The first `len` values of a buffer of f32.
pub fn download_floats(buffer: Handle, len: usize) -> Vec<f64> {
    f32::from_bytes(&client().read_one(buffer).unwrap())[..len].iter().map(|&x| x.into()).collect()
}

/// The outputs of `op`, as `context` plans it.
pub fn run_in(context: &Context, op: &Op, inputs: &Values) -> Values {
    let _shared = MEMORY.read().unwrap_or_else(PoisonError::into_inner);
    let plan = Plan::new(op, context).unwrap();
    let element = context.device.element;
    let inputs = upload_as(element, op, inputs);
    let specs = op.outputs();
    // The outputs are likely to reuse this memory, so an entry that is never written shows.
    drop(specs.as_ref().map(|_, spec| upload(Kind::Element, element, &vec![f64::NAN; spec.len()])));
    let outputs = plan.run::<WgpuRuntime>(&Default::default(), inputs).unwrap();
    sync();
    outputs.map(|name, output| download(output, &specs[name], element))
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
    // One rounding of the result to f16 is off by up to 2^-11.
    let rounding =
        if is_half(Kind::Element, context.device.element) { 0.5f64.powi(11) } else { 0.0 };
    sample.assert_results(&outputs, sample.f32_tolerance() + rounding, path);
}

/// `len` values that repeat `pattern`.
pub fn repeated(pattern: &[f32], len: usize) -> Vec<f64> {
    pattern.iter().cycle().take(len).map(|&value| value.into()).collect()
}

/// Tells -0 from 0, and lets NaN equal itself.
pub fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}
