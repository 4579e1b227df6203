//! The step from a public function to a backend: check the caller's tensors, then run.

use burn::prelude::*;
use burn::tensor::ops::{FloatTensor, IntTensor};
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Operand, Operator, Slots};

use crate::backend::{Memo, Runner};
use crate::operands::{Tensors, leading, or_panic, require_alike, require_device};

type Inputs<B, O> = <O as Operator>::Inputs<FloatTensor<B>, IntTensor<B>>;
type Outputs<B, O> = <O as Operator>::Outputs<FloatTensor<B>, IntTensor<B>>;

/// The outputs of `operator`. Messages start with `name`.
///
/// # Panics
///
/// If the inputs differ in type or device, or the device cannot run the operator.
#[track_caller]
pub(crate) fn call<B: Backend, O: Operator + Into<Op>>(
    runner: &Runner<B>,
    name: &str,
    operator: O,
    inputs: Inputs<B, O>,
) -> Outputs<B, O> {
    or_panic(try_call(runner, name, operator, inputs))
}

/// As [`call`], but it is an error if the device cannot run the operator.
#[track_caller]
pub(crate) fn try_call<B: Backend, O: Operator + Into<Op>>(
    runner: &Runner<B>,
    name: &str,
    operator: O,
    inputs: Inputs<B, O>,
) -> Result<Outputs<B, O>, String> {
    checked_call(runner, name, operator, inputs, None)
}

/// As [`call`], for a layer that may have a `memo`.
#[track_caller]
pub(crate) fn call_with_memo<B: Backend, O: Operator + Into<Op>>(
    runner: &Runner<B>,
    name: &str,
    operator: O,
    inputs: Inputs<B, O>,
    memo: Option<&Memo>,
) -> Outputs<B, O> {
    or_panic(checked_call(runner, name, operator, inputs, memo))
}

#[track_caller]
fn checked_call<B: Backend, O: Operator + Into<Op>>(
    runner: &Runner<B>,
    name: &str,
    operator: O,
    inputs: Inputs<B, O>,
    memo: Option<&Memo>,
) -> Result<Outputs<B, O>, String> {
    let op = operator.into();
    let inputs = inputs.into_named();
    require_fit::<B>(name, &op, &inputs);
    let outputs =
        runner.try_run(&op, inputs, memo).map_err(|problem| format!("{name}: {problem}"))?;
    Ok(Slots::from_named(outputs))
}

/// Panics unless all inputs are on one device, and those of [`Kind::Element`] have one type.
#[track_caller]
fn require_fit<B: Backend>(operator: &str, op: &Op, inputs: &Tensors<B>) {
    let first = leading(inputs);
    for (name, spec) in op.inputs() {
        match &inputs[name] {
            Operand::Float(floats) if spec.kind == Kind::Element => {
                require_alike::<B>(operator, first, name, floats);
            }
            Operand::Float(wide) => {
                require_device::<B>(operator, first, name, &B::float_device(wide));
            }
            Operand::Index(indices) => {
                require_device::<B>(operator, first, name, &B::int_device(indices));
            }
        }
    }
}
