//! The gated linear unit, and its gradient.

use std::fmt;

use crate::error::{Problem, ShapeError, require};
use crate::limits::require_tensor;
use crate::operator::{
    Differentiable, Gradient, Input, InputAndGrad, NoGradient, Operator, Output, Runs, Spec,
};

/// The first half of one axis, times the sigmoid of its second half.
#[derive(Clone, Debug)]
pub struct Glu {
    /// Of the output.
    shape: Vec<usize>,
    axis: usize,
}

impl Glu {
    /// Of an input of this shape.
    ///
    /// # Errors
    ///
    /// If the input has no such axis, or that has an odd length.
    pub fn new(input: &[usize], axis: usize) -> Result<Self, ShapeError> {
        Self::check(input, axis).map_err(|problem| problem.of("glu"))
    }

    fn check(input: &[usize], axis: usize) -> Result<Self, Problem> {
        require!(
            axis < input.len(),
            Rank,
            "the input {input:?} has no axis {axis}; the axis must be below {}",
            input.len()
        );
        require!(
            input[axis].is_multiple_of(2),
            Mismatch,
            "axis {axis} of the input {input:?} is {} long; it must be even, to be cut in half",
            input[axis]
        );
        require_tensor("input", input)?;
        let mut shape = input.to_vec();
        shape[axis] /= 2;
        Ok(Self { shape, axis })
    }

    /// The output as `[rows, len]`. The input is `[rows, 2, len]`: values, and then their gates.
    pub fn layout(&self) -> [usize; 2] {
        let (outer, inner) = self.shape.split_at(self.axis);
        [outer.iter().product(), inner.iter().product()]
    }

    fn output(&self) -> Spec {
        Spec::channels_first(self.shape.clone(), self.shape.len() - 1 - self.axis)
    }

    fn input(&self) -> Spec {
        let mut spec = self.output();
        spec.shape[self.axis] *= 2;
        spec
    }
}

impl Operator for Glu {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.input() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.output() }
    }

    fn gives_zeros(&self) -> bool {
        self.shape.contains(&0)
    }
}

impl Differentiable for Glu {
    type Saved<T, I> = Input<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &Input<bool>, inputs: Input<T>, _: Output<T>) -> Input<T> {
        inputs
    }
}

impl<E: Runs<GluGrad>> Gradient<E> for Glu {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        Input { input }: Input<E::Float>,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let operator = GluGrad { glu: self.clone() };
        Input { input: Some(engine.run(operator, InputAndGrad { input, grad }).output) }
    }
}

impl fmt::Display for Glu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Glu of {:?} along axis {}", self.input().shape, self.axis)
    }
}

/// The gradient of the input of a [`Glu`].
#[derive(Clone, Debug)]
pub struct GluGrad {
    /// The forward pass.
    pub glu: Glu,
}

impl Operator for GluGrad {
    type Inputs<T, I> = InputAndGrad<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> InputAndGrad<Spec> {
        InputAndGrad { input: self.glu.input(), grad: self.glu.output() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.glu.input() }
    }

    fn gives_zeros(&self) -> bool {
        self.glu.gives_zeros()
    }
}

impl NoGradient for GluGrad {}

impl fmt::Display for GluGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward of {}", self.glu)
    }
}
