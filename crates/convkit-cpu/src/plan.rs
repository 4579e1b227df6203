//! Plan, pack and run, for any operator.

use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Operand, Operands, Spec};
use convkit_geometry::plan::Summary;

use crate::context::Context;
use crate::float::Float;
use crate::kernel::AnyKernel;
use crate::operators;
use crate::parallel::Sharing;
use crate::scratch::Scratch;
use crate::simd::{Isa, with_simd};
use crate::storage::{Stored, Values};

/// `f32` or `f64`.
pub trait Element: Float {
    /// Not generic, so that the kernels are compiled here once, and not in each calling crate.
    #[doc(hidden)]
    fn plan(op: &Op, context: &Context) -> Plan<Self>;
}

impl Element for f32 {
    fn plan(op: &Op, context: &Context) -> Plan<f32> {
        Plan::with(op, context, || {
            with_simd!(context.isa, f32, |simd| operators::plan(simd, op, context))
        })
    }
}

impl Element for f64 {
    fn plan(op: &Op, context: &Context) -> Plan<f64> {
        Plan::with(op, context, || {
            with_simd!(context.isa, f64, |simd| operators::plan(simd, op, context))
        })
    }
}

/// The outputs of `op`, by the plan for [`Context::current`].
///
/// # Panics
///
/// If the inputs are not those that `op` lists.
pub fn run<T: Element>(op: &Op, inputs: Operands<&[T], &[i32]>) -> Operands<Vec<T>, Vec<i32>> {
    T::plan(op, &Context::current()).run(inputs)
}

/// Whether the kernels of `op` read the input of this `name` in a half type. All such inputs must then
/// have the same type, and the plan must be for `f32` and a context that has half types.
pub fn reads_half_types(op: &Op, name: &str) -> bool {
    match op {
        Op::Activate(_) | Op::ActivationGrad(_) | Op::ChannelSum(_) => true,
        Op::Conv(_) | Op::ConvWeightGrad(_) | Op::Row(_) | Op::RowGrad(_) => {
            ["input", "grad", "residual"].contains(&name)
        }
        _ => false,
    }
}

/// A kernel and its block sizes for one operator. Making one touches no tensor.
#[derive(Clone)]
pub struct Plan<T> {
    op: Op,
    isa: Isa,
    /// There is none for an operator that gives zeros.
    kernel: Option<AnyKernel<T>>,
}

/// A plan with its weights in the order that it reads them. It can run any number of times.
pub struct Packed<T> {
    plan: Plan<T>,
    weights: Option<Scratch<T>>,
}

/// The kernel that a [`Context`] forces cannot compute an operator.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the CPU has no kernel named {kernel} for {operator}")]
pub struct Unsupported {
    /// The name that was forced.
    pub kernel: &'static str,
    /// What it was to compute.
    pub operator: String,
}

impl<T: Element> Plan<T> {
    /// Fails only if `context` forces a kernel.
    pub fn new(op: &Op, context: &Context) -> Result<Self, Unsupported> {
        let plan = T::plan(op, context);
        match context.kernel {
            Some(kernel) if kernel != plan.summary().kernel => {
                Err(Unsupported { kernel, operator: op.to_string() })
            }
            _ => Ok(plan),
        }
    }

    fn with(op: &Op, context: &Context, kernel: impl FnOnce() -> AnyKernel<T>) -> Self {
        Self { op: op.clone(), isa: context.isa, kernel: (!op.gives_zeros()).then(kernel) }
    }

    /// The names of its kernel and of its instruction set.
    pub fn summary(&self) -> Summary {
        let kernel = self.kernel.as_ref().map_or(Summary::ZEROS, |kernel| kernel.name());
        Summary { kernel, processor: self.isa.name() }
    }

    /// The most that running it holds besides its operands and packed weights.
    pub fn scratch_bytes(&self) -> usize {
        self.kernel.as_ref().map_or(0, |kernel| kernel.scratch_bytes())
    }

    /// How a convolution shares out its arithmetic.
    pub fn sharing(&self) -> Option<Sharing> {
        self.kernel.as_ref()?.sharing()
    }

    /// Reorders the weights among `inputs`, if the kernel needs that.
    ///
    /// # Panics
    ///
    /// If the inputs are not those that the operator lists.
    pub fn pack<'a>(&self, inputs: Operands<impl Into<Values<'a, T>>, &[i32]>) -> Packed<T> {
        let inputs = inputs.map_floats(Into::into);
        self.check(&inputs);
        let weights = self.kernel.as_ref().and_then(|kernel| kernel.pack(inputs));
        Packed { plan: self.clone(), weights }
    }

    /// [`Self::pack`], and then [`Packed::run`].
    pub fn run(&self, inputs: Operands<&[T], &[i32]>) -> Operands<Vec<T>, Vec<i32>> {
        self.pack(inputs.clone()).run(inputs)
    }

    fn check(&self, inputs: &Operands<Values<T>, &[i32]>) {
        let given = inputs.as_ref().map(|_, input| input.map(Values::len, <[i32]>::len));
        let listed = self.op.inputs().map(|_, spec| length(&spec));
        assert_eq!(given, listed, "the inputs of {}", self.op);
    }
}

impl<T: Element> Packed<T> {
    /// The memory that the packed weights take.
    pub fn bytes(&self) -> usize {
        self.weights.as_deref().map_or(0, size_of_val)
    }

    /// The outputs. The weights among `inputs` must be those that were packed.
    ///
    /// # Panics
    ///
    /// If the inputs are not those that the operator lists.
    pub fn run(&self, inputs: Operands<&[T], &[i32]>) -> Operands<Vec<T>, Vec<i32>> {
        self.run_stored(inputs.map_floats(Values::Full)).map_floats(Stored::full)
    }

    /// As [`Self::run`], where the inputs that [`reads_half_types`] names may be in a half type. An
    /// output is then in that type, or in `T`.
    pub fn run_stored(&self, inputs: Operands<Values<T>, &[i32]>) -> Operands<Stored<T>, Vec<i32>> {
        let Self { plan, weights } = self;
        plan.check(&inputs);
        plan.summary().report(&plan.op);
        match &plan.kernel {
            Some(kernel) => kernel.run(inputs, weights.as_deref().unwrap_or_default()),
            None => plan.op.outputs().map(|_, spec| zeros(&spec)).map_floats(Stored::Full),
        }
    }
}

fn length(spec: &Spec) -> Operand<usize, usize> {
    match spec.kind {
        Kind::Element | Kind::Wide => Operand::Float(spec.len()),
        Kind::Index => Operand::Index(spec.len()),
    }
}

fn zeros<T: Float>(spec: &Spec) -> Operand<Vec<T>, Vec<i32>> {
    length(spec).map(|len| vec![T::ZERO; len], |len| vec![0; len])
}
