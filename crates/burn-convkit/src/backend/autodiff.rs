//! Records each operation as one step of Burn's autodiff, with its explicit backward.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::DType;
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

use crate::ConvkitBackend;
use crate::backward::{differentiable, gradients, reads};

impl<B: ConvkitBackend, C: CheckpointStrategy> ConvkitBackend for Autodiff<B, C> {
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        B::convkit_fastest(geometry)
    }

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_check(op, device, dtype)
    }

    fn convkit_run(op: &Op, operands: Vec<FloatTensor<Self>>) -> Vec<FloatTensor<Self>> {
        let mut results =
            B::convkit_run(op, operands.iter().map(|operand| operand.primitive.clone()).collect());
        let track = match differentiable(op, operands.len()) {
            0 => return results.into_iter().map(Self::from_inner).collect(),
            1 => track::<B, C, 1>,
            2 => track::<B, C, 2>,
            _ => track::<B, C, 3>,
        };
        vec![track(op, &operands, results.remove(0))]
    }
}

/// Makes the first `N` operands the parents of `result`, and saves just what their gradients read.
fn track<B: ConvkitBackend, C: CheckpointStrategy, const N: usize>(
    op: &Op,
    operands: &[FloatTensor<Autodiff<B, C>>],
    result: FloatTensor<B>,
) -> FloatTensor<Autodiff<B, C>> {
    let (parents, constants) = operands.split_first_chunk::<N>().expect("that many operands");
    let tracked = parents.each_ref().map(|parent| parent.is_tracked());
    let constants = constants.iter().map(|constant| constant.primitive.clone()).collect();
    let step = Step::<B> { op: op.clone(), constants };
    match step
        .prepare::<C>(parents.each_ref().map(|parent| parent.node.clone()))
        .compute_bound()
        .stateful()
    {
        OpsKind::Tracked(mut step) => {
            let saved = std::array::from_fn(|index| {
                reads(op, &tracked, index).then(|| step.checkpoint(&parents[index]))
            });
            step.finish(saved, result)
        }
        OpsKind::UnTracked(step) => step.finish(result),
    }
}

#[derive(Debug)]
struct Step<B: ConvkitBackend> {
    op: Op,
    constants: Vec<FloatTensor<B>>,
}

impl<B: ConvkitBackend, const N: usize> Backward<B, N> for Step<B> {
    type State = [Option<NodeId>; N];

    fn backward(
        self,
        ops: Ops<Self::State, N>,
        grads: &mut Gradients,
        checkpointer: &mut Checkpointer,
    ) {
        let grad = grads.consume::<B>(&ops.node);
        let tracked = ops.parents.each_ref().map(Option::is_some);
        let saved = ops
            .state
            .map(|id| id.map(|id| checkpointer.retrieve_node_output::<FloatTensor<B>>(id)));
        let saved = saved.into_iter().chain(self.constants.into_iter().map(Some)).collect();
        for (parent, gradient) in
            ops.parents.iter().zip(gradients::<B>(self.op, &tracked, saved, grad))
        {
            if let Some(parent) = parent {
                grads.register::<B>(
                    parent.id,
                    gradient.expect("a gradient for each tracked operand"),
                );
            }
        }
    }
}
