//! Queues each operator in Burn's fusion stream, to run on the backend beneath it.

use std::marker::PhantomData;

use burn::tensor::DType;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};
use convkit_geometry::Op;
use convkit_geometry::operator::{Named, Operand};
use convkit_geometry::plan::Choices;

use super::extension::ConvkitBackend;
use crate::operands::{Tensors, dtype_of, leading};

impl<B: FusionBackend + ConvkitBackend> ConvkitBackend for Fusion<B> {
    const CONVKIT_CHOICES: Choices = B::CONVKIT_CHOICES;

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_check(op, device, dtype)
    }

    fn convkit_upload_maps(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_upload_maps(op, device, dtype)
    }

    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        let client = leading(&inputs).client.clone();
        let dtype = leading(&inputs).dtype;
        let inputs = inputs.map(|_, input| input.into_inner());
        let streams = OperationStreams::with_inputs(inputs.values());
        let inputs = inputs.map(|_, input| input.into_ir());
        // Fusion trusts these shapes: the backend must return exactly them.
        let outputs = op.outputs().map(|_, spec| {
            let handle = client.create_empty_handle();
            TensorIr::uninit(handle, spec.shape.into(), dtype_of(spec.kind, dtype))
        });

        let description = CustomOpIr::new("convkit", &listed(&inputs), &listed(&outputs));
        let names: Vec<_> = outputs.iter().map(|(name, _)| name).collect();
        let queued = Queued::<B> { op: op.clone(), inputs, outputs, backend: PhantomData };
        let outputs = client.register(streams, OperationIr::Custom(description), queued);
        let outputs: Named<_> = names.into_iter().zip(outputs).collect();
        outputs.map(|_, output| match output.dtype.is_float() {
            true => Operand::Float(output),
            false => Operand::Index(output),
        })
    }
}

fn listed(tensors: &Named<TensorIr>) -> Vec<TensorIr> {
    tensors.values().cloned().collect()
}

/// An operator that waits in the stream.
#[derive(Debug)]
struct Queued<B> {
    op: Op,
    inputs: Named<TensorIr>,
    outputs: Named<TensorIr>,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + ConvkitBackend> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // In order: the last use of a tensor that is passed twice removes its handle.
        let inputs = self.inputs.as_ref().map(|_, input| match input.dtype.is_float() {
            true => Operand::Float(handles.get_float_tensor::<B>(input)),
            false => Operand::Index(handles.get_int_tensor::<B>(input)),
        });
        for (name, output) in B::convkit_run(&self.op, inputs) {
            let id = &self.outputs[name].id;
            match output {
                Operand::Float(floats) => handles.register_float_tensor::<B>(id, floats),
                Operand::Index(indices) => handles.register_int_tensor::<B>(id, indices),
            }
        }
    }
}
