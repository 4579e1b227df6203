//! Queues each operation in Burn's fusion stream, to run on the backend beneath it.

use std::marker::PhantomData;

use burn::tensor::DType;
use burn::tensor::ops::FloatTensor;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

use crate::ConvkitBackend;
use crate::operands::result_dtype;

impl<B: FusionBackend + ConvkitBackend> ConvkitBackend for Fusion<B> {
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        B::convkit_fastest(geometry)
    }

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_check(op, device, dtype)
    }

    fn convkit_run(op: &Op, operands: Vec<FloatTensor<Self>>) -> Vec<FloatTensor<Self>> {
        let client = operands[0].client.clone();
        let dtype = result_dtype(op, operands[0].dtype);
        let streams = OperationStreams::with_inputs(&operands);
        // Fusion trusts these shapes: the backend must return exactly them.
        let declared =
            |shape: Vec<usize>| TensorIr::uninit(client.create_empty_handle(), shape.into(), dtype);
        let results: Vec<TensorIr> = op.result_shapes().into_iter().map(declared).collect();
        let operands: Vec<TensorIr> =
            operands.into_iter().map(|operand| operand.into_ir()).collect();
        let tensors = CustomOpIr::new("convkit", &operands, &results);
        let queued = Queued::<B> { op: op.clone(), tensors: tensors.clone(), backend: PhantomData };
        client.register(streams, OperationIr::Custom(tensors), queued)
    }
}

#[derive(Debug)]
struct Queued<B> {
    op: Op,
    tensors: CustomOpIr,
    backend: PhantomData<B>,
}

impl<B: FusionBackend + ConvkitBackend> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // In order: the last use of a tensor that is passed twice removes its handle.
        let operands =
            self.tensors.inputs.iter().map(|input| handles.get_float_tensor::<B>(input)).collect();
        for (declared, result) in
            self.tensors.outputs.iter().zip(B::convkit_run(&self.op, operands))
        {
            handles.register_float_tensor::<B>(&declared.id, result);
        }
    }
}
