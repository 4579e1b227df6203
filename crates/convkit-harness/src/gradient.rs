//! A backward pass from a given gradient, which Burn has no call for.

use burn::backend::autodiff::Autodiff;
use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::prelude::*;
use burn::tensor::TensorPrimitive;
use burn::tensor::ops::FloatTensor;

/// Like `(output * grad).sum().backward()`, without the multiply and the sum.
///
/// # Panics
///
/// If `output` depends on nothing that is tracked.
pub fn backward_from<B: Backend, C: CheckpointStrategy, const D: usize>(
    output: Tensor<Autodiff<B, C>, D>,
    grad: Tensor<B, D>,
) -> Gradients {
    assert_eq!(output.dims(), grad.dims(), "the output and its gradient");
    let root = Tensor::<B, 1>::empty([1], &grad.device()).into_primitive().tensor();
    let output = output.into_primitive().tensor();
    let OpsKind::Tracked(step) =
        Backward::<B, 1>::prepare::<C>(Seed, [output.node.clone()]).compute_bound().stateful()
    else {
        panic!("the output depends on no tracked tensor");
    };
    let root = step.finish(grad.into_primitive().tensor(), root);
    Tensor::<Autodiff<B, C>, 1>::from_primitive(TensorPrimitive::Float(root)).backward()
}

#[derive(Debug)]
struct Seed;

impl<B: Backend> Backward<B, 1> for Seed {
    type State = FloatTensor<B>;

    fn backward(self, ops: Ops<Self::State, 1>, grads: &mut Gradients, _: &mut Checkpointer) {
        if let [Some(output)] = ops.parents {
            grads.register::<B>(output.id, ops.state);
        }
    }
}
