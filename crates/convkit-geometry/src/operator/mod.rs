//! How an operator describes itself.
//!
//! An [`Operator`] names its operands in structs that [`slots!`](crate::slots) declares. It then either
//! is [`Differentiable`] and has a [`Gradient`], or says that it has [`NoGradient`].
//!
//! Those structs are generic over what a slot holds: `T` for a tensor of floats, and `I` for one of
//! indices. So one struct carries the operands' specs, their slices on a CPU, their buffers on a GPU
//! and their gradients. Code that serves every operator sees it as a [`Named`] list.

mod common;
mod describe;
mod gradient;
mod named;
mod slots;
mod spec;

pub use common::{Input, InputAndGrad, Nothing, Output, Wanted, WeightGradSaved};
pub use describe::Operator;
pub use gradient::{Differentiable, Engine, Gradient, NoGradient, Runs};
pub use named::{Named, Operand, Operands};
pub use slots::{MOST_SLOTS, Slots};
pub use spec::{Kind, Layout, Spec};
