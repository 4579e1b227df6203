//! The list of all operators, and what can be asked of any of them.

use std::fmt;

use crate::activation::{Activate, ActivationGrad};
use crate::cat::{Cat, CatGrad};
use crate::channel_sum::ChannelSum;
use crate::columns::{Fold, Unfold};
use crate::conv::{Conv, ConvWeightGrad};
use crate::glu::{Glu, GluGrad};
use crate::norm::{Moments, Norm, NormByOwnMoments, NormGrad};
use crate::operator::{
    Differentiable, Engine, Gradient, Named, NoGradient, Operands, Operator, Runs, Slots, Spec,
};
use crate::pool::{MaxPool, MaxPoolGrad};
use crate::resample::Resample;
use crate::row::{Row, RowGrad};
use crate::sparse::{SparseConv, SparseMax, SparseMaxGrad, SparseSum, SparseWeightGrad};

/// Declares [`Op`] and [`Rule`], whose methods forward to the operator that they hold.
macro_rules! operators {
    (differentiable: $($with:ident),+; no_gradient: $($without:ident),+;) => {
        operators!(@op $($with,)+ $($without),+);

        /// The gradient rule of any operator that has one.
        #[derive(Clone, Debug)]
        #[allow(missing_docs, reason = "each holds the operator of its name")]
        pub enum Rule {
            $($with($with),)+
        }

        impl Op {
            /// Its gradient rule, unless it has [`NoGradient`].
            pub fn rule(&self) -> Option<Rule> {
                match self {
                    $(Self::$with(operator) => Some(Rule::$with(operator.for_training())),)+
                    $(Self::$without(operator) => no_rule(operator),)+
                }
            }
        }

        impl Rule {
            /// What to run forward: the operator, with any outputs that only this rule needs.
            pub fn forward(&self) -> Op {
                match self {
                    $(Self::$with(operator) => operator.clone().into(),)+
                }
            }

            /// What the gradients of the `wanted` inputs read, and where each comes from.
            pub fn saved(&self, wanted: &[&str]) -> Operands<Source, Source> {
                match self {
                    $(Self::$with(operator) => saved(operator, wanted),)+
                }
            }

            /// The gradient of each `wanted` input, given what [`Self::saved`] names.
            ///
            /// # Panics
            ///
            /// If the rule has no gradient for one of them.
            pub fn backward<E: RunsAny>(
                &self,
                engine: &E,
                wanted: &[&str],
                saved: Operands<E::Float, E::Index>,
                grad: E::Float,
            ) -> Named<E::Float> {
                match self {
                    $(Self::$with(operator) => backward(operator, engine, wanted, saved, grad),)+
                }
            }
        }
    };
    (@op $($name:ident),+) => {
        /// Any operator. This is what crosses a backend's one method.
        #[derive(Clone, Debug)]
        #[allow(missing_docs, reason = "each holds the operator of its name")]
        pub enum Op {
            $($name($name),)+
        }

        $(impl From<$name> for Op {
            fn from(operator: $name) -> Self {
                Self::$name(operator)
            }
        })+

        impl Op {
            /// The name of every operator's type.
            pub const NAMES: &[&str] = &[$(stringify!($name)),+];

            /// The name of this operator's type.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$name(_) => stringify!($name),)+
                }
            }

            /// See [`Operator::inputs`].
            pub fn inputs(&self) -> Named<Spec> {
                match self {
                    $(Self::$name(operator) => specs(operator.inputs()),)+
                }
            }

            /// See [`Operator::outputs`].
            pub fn outputs(&self) -> Named<Spec> {
                match self {
                    $(Self::$name(operator) => specs(operator.outputs()),)+
                }
            }

            /// See [`Operator::gives_zeros`].
            pub fn gives_zeros(&self) -> bool {
                match self {
                    $(Self::$name(operator) => operator.gives_zeros(),)+
                }
            }
        }

        impl fmt::Display for Op {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$name(operator) => operator.fmt(f),)+
                }
            }
        }
    };
}

operators! {
    differentiable:
        Activate,
        Cat,
        Conv,
        ConvWeightGrad,
        Fold,
        Glu,
        MaxPool,
        Norm,
        NormByOwnMoments,
        Resample,
        Row,
        SparseConv,
        SparseMax,
        SparseSum,
        SparseWeightGrad,
        Unfold;
    no_gradient:
        ActivationGrad,
        CatGrad,
        ChannelSum,
        GluGrad,
        MaxPoolGrad,
        Moments,
        NormGrad,
        RowGrad,
        SparseMaxGrad;
}

/// An [`Engine`] that takes an [`Op`], and so [`Runs`] every operator.
pub trait RunsAny: Engine {
    /// The outputs of `op`.
    fn run_any(
        &self,
        op: &Op,
        inputs: Operands<Self::Float, Self::Index>,
    ) -> Operands<Self::Float, Self::Index>;
}

impl<E: RunsAny, O: Operator + Into<Op>> Runs<O> for E {
    fn run(
        &self,
        operator: O,
        inputs: O::Inputs<E::Float, E::Index>,
    ) -> O::Outputs<E::Float, E::Index> {
        Slots::from_named(self.run_any(&operator.into(), inputs.into_named()))
    }
}

/// Where a saved operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The input of this name.
    Input(&'static str),
    /// The output of this name.
    Output(&'static str),
}

fn specs(slots: impl Slots<Spec, Spec>) -> Named<Spec> {
    slots.into_named().map(|_, spec| spec.into_inner())
}

/// The bound makes an operator say in its own file that it has no gradient.
fn no_rule(_: &impl NoGradient) -> Option<Rule> {
    None
}

fn saved<O: Differentiable>(operator: &O, wanted: &[&str]) -> Operands<Source, Source> {
    let sources = |specs: Operands<Spec, Spec>, side: fn(&'static str) -> Source| {
        specs.map(|name, spec| spec.map(|_| side(name), |_| side(name)))
    };
    let inputs = sources(operator.inputs().into_named(), Source::Input);
    let outputs = sources(operator.outputs().into_named(), Source::Output);
    let wanted = flags(operator, wanted);
    operator.save(&wanted, Slots::from_named(inputs), Slots::from_named(outputs)).into_named()
}

fn backward<E: Engine, O: Gradient<E>>(
    operator: &O,
    engine: &E,
    wanted: &[&str],
    saved: Operands<E::Float, E::Index>,
    grad: E::Float,
) -> Named<E::Float> {
    let grads = operator.backward(engine, &flags(operator, wanted), Slots::from_named(saved), grad);
    let grads = grads.into_named().into_iter().filter(|(name, _)| wanted.contains(name));
    let grads: Named<_> = grads.filter_map(|(name, grad)| Some((name, grad.float()??))).collect();
    for name in wanted {
        assert!(grads.get(name).is_some(), "{operator} has no gradient for its {name}");
    }
    grads
}

/// Whether each input is among the `wanted`.
fn flags<O: Operator>(operator: &O, wanted: &[&str]) -> O::Inputs<bool, ()> {
    let specs = operator.inputs().into_named();
    Slots::from_named(specs.map(|name, spec| spec.map(|_| wanted.contains(&name), drop)))
}
