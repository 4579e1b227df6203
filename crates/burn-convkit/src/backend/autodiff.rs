//! Gives any backend the explicit backward of each operator.

use std::fmt::Debug;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::DType;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::ConvkitBackend;
use crate::conv::backward::{Bilinear, Conv};
use crate::sparse::backward::{SparseConv, SparsePool};

/// An operator with one output and an explicit gradient for each input.
pub(crate) trait Differentiable<B: ConvkitBackend>: Debug + Send + 'static {
    fn forward(&self, inputs: Vec<FloatTensor<B>>) -> FloatTensor<B>;

    /// Whether the gradient of input `of` depends on the value of `input`.
    fn reads(&self, of: usize, input: usize) -> bool;

    /// The gradient of input `of`. `saved` holds at least the inputs that it `reads`.
    fn gradient(
        &self,
        of: usize,
        saved: &[Option<FloatTensor<B>>],
        grad: FloatTensor<B>,
    ) -> FloatTensor<B>;
}

impl<B: ConvkitBackend, C: CheckpointStrategy> ConvkitBackend for Autodiff<B, C> {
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
        geometry: &ConvGeometry,
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        track_conv::<B, C>(*geometry, pass, operands, bias)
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
        track_conv::<B, C>(SparseConv { map: map.clone(), channels }, pass, operands, bias)
    }

    fn convkit_sparse_pool(
        map: &Map,
        pool: Pool,
        operands: Vec<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        track::<B, C, 1>(SparsePool { map: map.clone(), pool }, [operands[0].clone()])
    }
}

fn track_conv<B: ConvkitBackend, C: CheckpointStrategy>(
    passes: impl Bilinear<B>,
    pass: Pass,
    [a, b]: [FloatTensor<Autodiff<B, C>>; 2],
    bias: Option<FloatTensor<Autodiff<B, C>>>,
) -> FloatTensor<Autodiff<B, C>> {
    match bias {
        Some(bias) => track::<B, C, 3>(Conv { passes, pass }, [a, b, bias]),
        None => track::<B, C, 2>(Conv { passes, pass }, [a, b]),
    }
}

/// Runs `operator`, and saves just the inputs that the tracked inputs' gradients will read.
fn track<B: ConvkitBackend, C: CheckpointStrategy, const N: usize>(
    operator: impl Differentiable<B>,
    inputs: [FloatTensor<Autodiff<B, C>>; N],
) -> FloatTensor<Autodiff<B, C>> {
    let output = operator.forward(inputs.iter().map(|input| input.primitive.clone()).collect());
    let tracked = inputs.each_ref().map(|input| input.is_tracked());
    let needed: [bool; N] =
        std::array::from_fn(|input| (0..N).any(|of| tracked[of] && operator.reads(of, input)));
    match Step(operator)
        .prepare::<C>(inputs.each_ref().map(|input| input.node.clone()))
        .compute_bound()
        .stateful()
    {
        OpsKind::Tracked(mut step) => {
            let saved =
                std::array::from_fn(|input| needed[input].then(|| step.checkpoint(&inputs[input])));
            step.finish(saved, output)
        }
        OpsKind::UnTracked(step) => step.finish(output),
    }
}

#[derive(Debug)]
struct Step<O>(O);

impl<B: ConvkitBackend, O: Differentiable<B>, const N: usize> Backward<B, N> for Step<O> {
    type State = [Option<NodeId>; N];

    fn backward(
        self,
        ops: Ops<Self::State, N>,
        grads: &mut Gradients,
        checkpointer: &mut Checkpointer,
    ) {
        let grad = grads.consume::<B>(&ops.node);
        let saved = ops
            .state
            .map(|id| id.map(|id| checkpointer.retrieve_node_output::<FloatTensor<B>>(id)));
        for (input, parent) in ops.parents.iter().enumerate() {
            if let Some(parent) = parent {
                grads.register::<B>(parent.id, self.0.gradient(input, &saved, grad.clone()));
            }
        }
    }
}
