//! The max pool, and its gradient.

use std::fmt;

use crate::operator::{
    Differentiable, Gradient, Input, Kind, NoGradient, Operator, Output, Runs, Spec,
};
use crate::sliding::SlidingWindows;
use crate::slots;

/// The index of a window that holds only padding.
pub const NO_TAP: i32 = -1;

slots! {
    /// What a [`MaxPool`] computes.
    Pooled<T, I> {
        /// The largest entry of each window.
        output: T,
        /// The tap that read it, counted through the window in row-major order, or [`NO_TAP`].
        indices: Option<I>,
    }
}

slots! {
    /// What a [`MaxPool`] saves. Its input can be freed.
    Indices<I> {
        /// See [`Pooled::indices`].
        indices: I,
    }
}

slots! {
    /// The inputs of a [`MaxPoolGrad`].
    GradAndIndices<T, I> {
        /// The gradient of the pool's output.
        grad: T,
        /// See [`Pooled::indices`].
        indices: I,
    }
}

/// The largest entry of each window.
///
/// As in PyTorch, the first of equal entries wins, and the last NaN beats every number. Padding never
/// wins, and a window that holds nothing else gives negative infinity.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool {
    /// Of the image and its windows.
    pub geometry: SlidingWindows,
    /// Whether it also gives the indices.
    pub keeps_indices: bool,
}

impl Operator for MaxPool {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Pooled<T, I>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.image() }
    }

    fn outputs(&self) -> Pooled<Spec, Spec> {
        let indices = self.keeps_indices.then(|| pooled(&self.geometry).of_kind(Kind::Index));
        Pooled { output: pooled(&self.geometry), indices }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.planes() == 0
    }
}

impl Differentiable for MaxPool {
    type Saved<T, I> = Indices<I>;

    fn for_training(&self) -> Self {
        Self { keeps_indices: true, ..*self }
    }

    fn save<T, I>(&self, _: &Input<bool>, _: Input<T>, outputs: Pooled<T, I>) -> Indices<I> {
        Indices { indices: outputs.indices.expect("training keeps the indices") }
    }
}

impl<E: Runs<MaxPoolGrad>> Gradient<E> for MaxPool {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        Indices { indices }: Indices<E::Index>,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let operator = MaxPoolGrad { geometry: self.geometry };
        Input { input: Some(engine.run(operator, GradAndIndices { grad, indices }).output) }
    }
}

impl fmt::Display for MaxPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MaxPool of {:?}", self.geometry.image_shape())
    }
}

/// The gradient of the input of a [`MaxPool`]: each window's gradient goes to the entry that won.
#[derive(Clone, Copy, Debug)]
pub struct MaxPoolGrad {
    /// Of the pool.
    pub geometry: SlidingWindows,
}

impl Operator for MaxPoolGrad {
    type Inputs<T, I> = GradAndIndices<T, I>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> GradAndIndices<Spec, Spec> {
        let indices = pooled(&self.geometry).of_kind(Kind::Index);
        GradAndIndices { grad: pooled(&self.geometry), indices }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.image() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.planes() == 0
    }
}

impl NoGradient for MaxPoolGrad {}

impl fmt::Display for MaxPoolGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MaxPoolGrad of {:?}", self.geometry.image_shape())
    }
}

/// One element for each window.
fn pooled(geometry: &SlidingWindows) -> Spec {
    geometry.spec(|axis| axis.output)
}
