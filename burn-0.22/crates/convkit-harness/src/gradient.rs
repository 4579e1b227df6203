//! A backward pass from a given gradient, which Burn has no call for.

#![cfg_attr(feature = "ndarray", expect(deprecated, reason = "NdArray tests the generic path"))]

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::*;
use burn::tensor::Tensor;

const UNTRACKED: &str = "the output depends on no tracked tensor";

/// Like `(output * grad).sum().backward()`, without the multiply and the sum.
///
/// # Panics
///
/// If `output` depends on nothing that is tracked.
pub fn backward_from<const D: usize>(
    output: Tensor<D>,
    grad: Tensor<D>,
) -> burn::tensor::Gradients {
    assert_eq!(output.dims(), grad.dims(), "the output and its gradient");
    let root = Dispatch::seeded_root(output.into_dispatch(), grad.inner().into_dispatch());
    Tensor::<1>::from_dispatch(root).backward()
}

#[backend_extension(
    Flex,
    NdArray: cfg(feature = "ndarray"),
    Cube: cfg(any(feature = "wgpu", feature = "cuda")),
    Autodiff,
)]
trait Seeded: Backend {
    /// A node whose backward step gives `output` the gradient `grad`.
    #[allow(unused_variables)]
    fn seeded_root(output: FloatTensor<Self>, grad: FloatTensor<Self>) -> FloatTensor<Self> {
        panic!("{UNTRACKED}")
    }
}

impl Seeded for Flex {}
#[cfg(feature = "ndarray")]
impl Seeded for NdArray {}
#[cfg(any(feature = "wgpu", feature = "cuda"))]
impl Seeded for Cube {}

impl<B: Backend, C: CheckpointStrategy> Seeded for Autodiff<B, C> {
    fn seeded_root(output: FloatTensor<Self>, grad: FloatTensor<Self>) -> FloatTensor<Self> {
        let root = B::float_empty([1].into(), &grad.device(), grad.dtype().into());
        match Backward::<B, 1>::prepare::<C>(Seed, [output.node()]).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(grad.into_primitive(), root),
            OpsKind::UnTracked(_) => panic!("{UNTRACKED}"),
        }
    }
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
