//! Records each operator as one step of Burn's autodiff, whose backward is the operator's rule.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::DType;
use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::{FloatTensor, IntTensor};
use convkit_geometry::operator::{MOST_SLOTS, Named, Operand, Operands};
use convkit_geometry::plan::Choices;
use convkit_geometry::{Op, Rule, Source};

use super::extension::ConvkitBackend;
use super::on_kernels::OnKernels;
use crate::operands::Tensors;

impl<B: ConvkitBackend, C: CheckpointStrategy> ConvkitBackend for Autodiff<B, C> {
    const CONVKIT_CHOICES: Choices = B::CONVKIT_CHOICES;

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_check(op, device, dtype)
    }

    fn convkit_upload_maps(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        B::convkit_upload_maps(op, device, dtype)
    }

    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        match op.rule() {
            Some(rule) => run_as_step::<B, C>(op, rule, &inputs),
            None => constants::<B, C>(B::convkit_run(op, inner::<B, C>(&inputs))),
        }
    }
}

/// Runs `op`, and gives its first output a step in the graph. Any other output is a constant.
fn run_as_step<B: ConvkitBackend, C: CheckpointStrategy>(
    op: &Op,
    rule: Rule,
    inputs: &Tensors<Autodiff<B, C>>,
) -> Tensors<Autodiff<B, C>> {
    let is_tracked = |input: &FloatTensor<Autodiff<B, C>>| input.is_tracked();
    let wanted = floats(inputs).filter(|(_, input)| is_tracked(input)).map(|(name, _)| name);
    let step = Step { wanted: wanted.collect(), rule };
    let computed = if step.wanted.is_empty() {
        B::convkit_run(op, inner::<B, C>(inputs))
    } else {
        B::convkit_run(&step.rule.forward(), inner::<B, C>(inputs))
    };
    let (name, result) = floats(&computed).next().expect("a rule is for an output of floats");
    let result = record::<B, C>(step, inputs, &computed, result.clone());

    // The rule's forward may have outputs that the caller did not ask for.
    let listed = op.outputs();
    let outputs = computed.into_iter().filter(|(name, _)| listed.get(name).is_some());
    let mut outputs = constants::<B, C>(outputs.collect());
    outputs[name] = Operand::Float(result);
    outputs
}

/// Makes the tracked inputs the parents of `result`, and saves just what their gradients read.
fn record<B: ConvkitBackend, C: CheckpointStrategy>(
    step: Step,
    inputs: &Tensors<Autodiff<B, C>>,
    outputs: &Tensors<B>,
    result: FloatTensor<B>,
) -> FloatTensor<Autodiff<B, C>> {
    // Burn fixes the number of parents in the step's type, and ignores those that are not tracked.
    let untracked = Autodiff::<B, C>::from_inner(result.clone());
    let parents: [_; MOST_SLOTS] = std::array::from_fn(|slot| {
        let parent = step.wanted.get(slot).map_or(&untracked, |name| float(inputs, name));
        parent.node.clone()
    });
    let sources = step.rule.saved(&step.wanted);
    match Backward::<B, MOST_SLOTS>::prepare::<C>(step, parents).compute_bound().stateful() {
        OpsKind::Tracked(mut prepared) => {
            let mut keep_floats = |source| match source {
                Source::Input(name) => Kept::Checkpoint(prepared.checkpoint(float(inputs, name))),
                Source::Output(name) => Kept::Tensor(float(outputs, name).clone()),
            };
            let keep_indices = |source| match source {
                Source::Input(name) => indices(inputs, name).clone(),
                Source::Output(name) => indices(outputs, name).clone(),
            };
            let saved = sources.map(|_, source| source.map(&mut keep_floats, keep_indices));
            prepared.finish(saved, result)
        }
        OpsKind::UnTracked(prepared) => prepared.finish(result),
    }
}

/// One operator in the graph.
#[derive(Debug)]
struct Step {
    rule: Rule,
    /// The names of the tracked inputs, which are the step's first parents in this order.
    wanted: Vec<&'static str>,
}

/// How a step keeps a tensor of floats for its backward pass.
#[derive(Clone, Debug)]
enum Kept<B: Backend> {
    /// An input. Burn's checkpointer may drop it, and compute it again.
    Checkpoint(NodeId),
    /// An output. It has no node yet, so the checkpointer cannot take it.
    Tensor(FloatTensor<B>),
}

impl<B: Backend> Kept<B> {
    fn retrieve(self, checkpointer: &mut Checkpointer) -> FloatTensor<B> {
        match self {
            Self::Checkpoint(node) => checkpointer.retrieve_node_output(node),
            Self::Tensor(tensor) => tensor,
        }
    }
}

impl<B: ConvkitBackend> Backward<B, MOST_SLOTS> for Step {
    type State = Operands<Kept<B>, IntTensor<B>>;

    fn backward(
        self,
        ops: Ops<Self::State, MOST_SLOTS>,
        grads: &mut Gradients,
        checkpointer: &mut Checkpointer,
    ) {
        let grad = grads.consume::<B>(&ops.node);
        let mut retrieve = |kept: Kept<B>| kept.retrieve(checkpointer);
        let saved = ops.state.map(|_, saved| saved.map(&mut retrieve, |indices| indices));
        let mut input_grads: Named<_> =
            self.rule.backward(&OnKernels::<B>::default(), &self.wanted, saved, grad);
        for (name, parent) in self.wanted.iter().zip(ops.parents.iter().flatten()) {
            let input_grad = input_grads.take(name).expect("a gradient of each wanted input");
            grads.register::<B>(parent.id, input_grad);
        }
    }
}

/// The same tensors on the inner backend.
fn inner<B: Backend, C: CheckpointStrategy>(tensors: &Tensors<Autodiff<B, C>>) -> Tensors<B> {
    let inner = tensors.iter().map(|(name, tensor)| {
        (name, tensor.as_ref().map(|floats| floats.primitive.clone(), Clone::clone))
    });
    inner.collect()
}

/// The same tensors, through which no gradient flows.
fn constants<B: Backend, C: CheckpointStrategy>(tensors: Tensors<B>) -> Tensors<Autodiff<B, C>> {
    tensors.map(|_, tensor| tensor.map(Autodiff::<B, C>::from_inner, |indices| indices))
}

fn floats<T, I>(operands: &Operands<T, I>) -> impl Iterator<Item = (&'static str, &T)> {
    operands.iter().filter_map(|(name, operand)| Some((name, operand.as_ref().float()?)))
}

fn float<'a, T, I>(operands: &'a Operands<T, I>, name: &str) -> &'a T {
    operands[name].as_ref().float().expect("an operand of floats")
}

fn indices<'a, T, I>(operands: &'a Operands<T, I>, name: &str) -> &'a I {
    operands[name].as_ref().index().expect("an operand of indices")
}
