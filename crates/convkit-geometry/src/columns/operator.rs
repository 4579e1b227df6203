//! The unfold and fold operators. Each is the other's gradient.

use std::fmt;

use super::geometry::ColumnsGeometry;
use crate::operator::{Differentiable, Gradient, Input, Nothing, Operator, Output, Runs, Spec};

/// Copies each window of an image into a column.
#[derive(Clone, Copy, Debug)]
pub struct Unfold {
    /// Of the image and its windows.
    pub geometry: ColumnsGeometry,
}

impl Operator for Unfold {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.image() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: columns_spec(&self.geometry) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.planes() == 0
    }
}

impl Differentiable for Unfold {
    type Saved<T, I> = Nothing;

    fn for_training(&self) -> Self {
        *self
    }

    fn save<T, I>(&self, _: &Input<bool>, _: Input<T>, _: Output<T>) -> Nothing {
        Nothing
    }
}

impl<E: Runs<Fold>> Gradient<E> for Unfold {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        _: Nothing,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let adjoint = Fold { geometry: self.geometry };
        Input { input: Some(engine.run(adjoint, Input { input: grad }).output) }
    }
}

impl fmt::Display for Unfold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Unfold of {}", self.geometry)
    }
}

/// Adds each column into its window of an image.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    /// Of the image and its windows.
    pub geometry: ColumnsGeometry,
}

impl Operator for Fold {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: columns_spec(&self.geometry) }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.image() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.planes() == 0
    }
}

impl Differentiable for Fold {
    type Saved<T, I> = Nothing;

    fn for_training(&self) -> Self {
        *self
    }

    fn save<T, I>(&self, _: &Input<bool>, _: Input<T>, _: Output<T>) -> Nothing {
        Nothing
    }
}

impl<E: Runs<Unfold>> Gradient<E> for Fold {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        _: Nothing,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let adjoint = Unfold { geometry: self.geometry };
        Input { input: Some(engine.run(adjoint, Input { input: grad }).output) }
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fold of {}", self.geometry)
    }
}

fn columns_spec(geometry: &ColumnsGeometry) -> Spec {
    Spec::channels_first(geometry.columns_shape(), 1)
}
