//! A layer's passes. The backward ones come from its operator's own gradient rule.

use std::cell::RefCell;

use convkit_geometry::operator::{Engine, Kind, Operand, Operands, Wanted};
use convkit_geometry::row::RowGrad;
use convkit_geometry::{Activation, Op, RunsAny};

/// A workload, or a node of a network.
#[derive(Debug)]
pub struct Layer {
    /// A workload's name, or such as `resnet50/train/5`.
    pub name: String,
    /// In the order in which they run.
    pub passes: Vec<Pass>,
}

/// What is judged as one call.
#[derive(Debug)]
pub struct Pass {
    /// Such as `forward` or `weight-grad`.
    pub name: &'static str,
    /// One operator, or those of a norm.
    pub ops: Vec<Op>,
}

impl Pass {
    /// The forward pass of `ops`.
    pub(super) fn forward(ops: Vec<Op>) -> Self {
        let name = if ops.iter().any(is_norm) { "norm" } else { "forward" };
        Self { name, ops }
    }

    /// The same under autodiff, which may store more, and then its backward passes.
    pub(super) fn training(mut ops: Vec<Op>, wants_input: bool) -> Vec<Self> {
        let last = ops.pop().expect("a pass has an operator");
        let rule = last.rule().expect("a layer has a gradient");
        let inputs = last.inputs();
        let is_wanted =
            |name: &&str| !["mean", "variance"].contains(name) && (wants_input || *name != "input");
        let wanted: Vec<_> = inputs.iter().map(|(name, _)| name).filter(is_wanted).collect();
        let saved = rule.saved(&wanted).map(|_, source| source.map(drop, drop));
        let tracer = Tracer::default();
        rule.backward(&tracer, &wanted, saved, ());

        ops.push(rule.forward());
        let backward = tracer.0.into_inner().into_iter().flat_map(with_each_gradient_alone);
        let backward = backward.map(|op| Self { name: backward_name(&op), ops: vec![op] });
        [Self::forward(ops)].into_iter().chain(backward).collect()
    }

    /// Whether it is one direction of a norm.
    pub fn is_norm(&self) -> bool {
        self.ops.iter().any(is_norm)
    }
}

fn is_norm(op: &Op) -> bool {
    op.name().contains("Norm")
}

fn backward_name(op: &Op) -> &'static str {
    match op {
        Op::ActivationGrad(_) => "activation-grad",
        Op::ChannelSum(_) => "bias-grad",
        Op::ConvWeightGrad(_) | Op::SparseWeightGrad(_) => "weight-grad",
        Op::Norm(_) => "norm-again",
        Op::NormGrad(_) => "norm-grad",
        Op::RowGrad(RowGrad { wanted, .. }) if wanted.input && wanted.parameters => "both-grads",
        Op::RowGrad(RowGrad { wanted, .. }) if wanted.parameters => "weight-grad",
        _ => "input-grad",
    }
}

/// A row convolution's gradient is two products in one operator, and the better would hide the worse.
fn with_each_gradient_alone(op: Op) -> Vec<Op> {
    let Op::RowGrad(both) = &op else { return vec![op] };
    // With an activation, each would compute the forward pass again, and that would hide both.
    if both.geometry.activation() != Activation::Identity {
        return vec![op];
    }
    let alone = |input| RowGrad { wanted: Wanted { input, parameters: !input }, ..both.clone() };
    vec![alone(true).into(), alone(false).into(), op]
}

/// Lists the operators that a gradient rule runs.
#[derive(Default)]
struct Tracer(RefCell<Vec<Op>>);

impl Engine for Tracer {
    type Float = ();
    type Index = ();
}

impl RunsAny for Tracer {
    fn run_any(&self, op: &Op, _: Operands<(), ()>) -> Operands<(), ()> {
        self.0.borrow_mut().push(op.clone());
        op.outputs().map(|_, spec| match spec.kind {
            Kind::Element | Kind::Wide => Operand::Float(()),
            Kind::Index => Operand::Index(()),
        })
    }
}
