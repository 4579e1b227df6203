//! Queues each operator in Burn's fusion stream, to run on the backend beneath it.
//!
//! A method left out here still compiles, and quietly takes the generic path.

use std::fmt;
use std::marker::PhantomData;

use burn::tensor::DType;
use burn::tensor::ops::FloatTensor;
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, OperationOutput, TensorIr};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::ConvkitBackend;

impl<B: FusionBackend + ConvkitBackend> ConvkitBackend for Fusion<B> {
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        B::convkit_fastest(geometry)
    }

    fn convkit_check_conv(
        geometry: &ConvGeometry,
        device: &Self::Device,
        dtype: DType,
    ) -> Result<(), String> {
        B::convkit_check_conv(geometry, device, dtype)
    }

    fn convkit_conv(
        &geometry: &ConvGeometry,
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        let inputs = operands.into_iter().chain(bias).collect();
        queue::<B>("convkit_conv", inputs, geometry.result_shape(pass), move |inputs| {
            B::convkit_conv(
                &geometry,
                pass,
                [inputs[0].clone(), inputs[1].clone()],
                inputs.get(2).cloned(),
            )
        })
    }

    fn convkit_check_sparse(
        map: &Map,
        device: &Self::Device,
        dtype: DType,
        len: usize,
    ) -> Result<(), String> {
        B::convkit_check_sparse(map, device, dtype, len)
    }

    fn convkit_sparse_conv(
        map: &Map,
        channels: [usize; 2],
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        let (map, inputs) = (map.clone(), operands.into_iter().chain(bias).collect());
        queue::<B>("convkit_sparse_conv", inputs, map.result_shape(channels, pass), move |inputs| {
            let operands = [inputs[0].clone(), inputs[1].clone()];
            B::convkit_sparse_conv(&map, channels, pass, operands, inputs.get(2).cloned())
        })
    }

    fn convkit_sparse_pool(
        map: &Map,
        pool: Pool,
        operands: Vec<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        let (map, shape) = (map.clone(), vec![pool.rows(map).1, operands[0].shape[1]]);
        queue::<B>("convkit_sparse_pool", operands, shape, move |inputs| {
            B::convkit_sparse_pool(&map, pool, inputs.to_vec())
        })
    }

    fn convkit_channel_sum(values: FloatTensor<Self>, layout: [usize; 3]) -> FloatTensor<Self> {
        queue::<B>("convkit_channel_sum", vec![values], vec![layout[1]], move |inputs| {
            B::convkit_channel_sum(inputs[0].clone(), layout)
        })
    }
}

/// Fusion trusts `shape`: `run` must return exactly that, in the first input's type.
fn queue<B: FusionBackend>(
    name: &'static str,
    inputs: Vec<FloatTensor<Fusion<B>>>,
    shape: Vec<usize>,
    run: impl Fn(&[FloatTensor<B>]) -> FloatTensor<B> + Send + Sync + 'static,
) -> FloatTensor<Fusion<B>> {
    let client = inputs[0].client.clone();
    let streams = OperationStreams::with_inputs(&inputs);
    let output = TensorIr::uninit(client.create_empty_handle(), shape.into(), inputs[0].dtype);
    let inputs: Vec<TensorIr> = inputs.into_iter().map(|input| input.into_ir()).collect();
    let tensors = CustomOpIr::new(name, &inputs, &[output]);
    let queued = Queued::<B, _> { tensors: tensors.clone(), run, backend: PhantomData };
    client.register(streams, OperationIr::Custom(tensors), queued).output()
}

struct Queued<B, F> {
    tensors: CustomOpIr,
    run: F,
    backend: PhantomData<B>,
}

impl<B, F> fmt::Debug for Queued<B, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tensors.fmt(f)
    }
}

impl<B: FusionBackend, F: Fn(&[FloatTensor<B>]) -> FloatTensor<B> + Send + Sync>
    Operation<B::FusionRuntime> for Queued<B, F>
{
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // In order: the last use of a tensor that is passed twice removes its handle.
        let inputs: Vec<_> =
            self.tensors.inputs.iter().map(|input| handles.get_float_tensor::<B>(input)).collect();
        handles.register_float_tensor::<B>(&self.tensors.outputs[0].id, (self.run)(&inputs));
    }
}
