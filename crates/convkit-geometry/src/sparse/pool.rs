//! The sparse pooling operators.

use std::fmt;

use super::map::Map;
use crate::operator::{
    Differentiable, Gradient, Input, InputAndGrad, NoGradient, Nothing, Operator, Output, Runs,
    Spec,
};

/// The shape of a sparse pool.
#[derive(Clone, Debug)]
pub struct PoolGeometry {
    /// Which input rows each output row combines.
    pub map: Map,
    /// Of every row.
    pub channels: usize,
}

impl PoolGeometry {
    fn input(&self) -> Spec {
        Spec::channels_last([self.map.input_rows(), self.channels])
    }

    fn output(&self) -> Spec {
        Spec::channels_last([self.map.output_rows(), self.channels])
    }

    fn joins_nothing(&self) -> bool {
        self.map.pair_count() == 0 || self.channels == 0
    }
}

/// What a [`SparseSum`] divides by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scale {
    /// Nothing: a sum.
    None,
    /// The number of a result's sources: an average.
    ByResult,
    /// The number of a source's results: an average's gradient.
    BySource,
}

/// A sum, an average, or the gradient of either.
#[derive(Clone, Debug)]
pub struct SparseSum {
    /// Its map and channels.
    pub geometry: PoolGeometry,
    /// What it divides by.
    pub scale: Scale,
}

impl Operator for SparseSum {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.input() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.output() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.joins_nothing()
    }
}

impl Differentiable for SparseSum {
    type Saved<T, I> = Nothing;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &Input<bool>, _: Input<T>, _: Output<T>) -> Nothing {
        Nothing
    }
}

impl<E: Runs<SparseSum>> Gradient<E> for SparseSum {
    /// The same sum along the reversed map, where sources and results have swapped roles.
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        _: Nothing,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let geometry = PoolGeometry { map: self.geometry.map.reversed(), ..self.geometry };
        let scale = match self.scale {
            Scale::None => Scale::None,
            Scale::ByResult => Scale::BySource,
            Scale::BySource => Scale::ByResult,
        };
        let adjoint = SparseSum { geometry, scale };
        Input { input: Some(engine.run(adjoint, Input { input: grad }).output) }
    }
}

impl fmt::Display for SparseSum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Sum({:?}) of {:?}", self.scale, self.geometry.map)
    }
}

/// The largest source, or 0 if there is none. The first wins a tie, and NaN loses to any number.
#[derive(Clone, Debug)]
pub struct SparseMax {
    /// Its map and channels.
    pub geometry: PoolGeometry,
}

impl Operator for SparseMax {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.input() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.output() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.joins_nothing()
    }
}

impl Differentiable for SparseMax {
    type Saved<T, I> = Input<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &Input<bool>, inputs: Input<T>, _: Output<T>) -> Input<T> {
        inputs
    }
}

impl<E: Runs<SparseMaxGrad>> Gradient<E> for SparseMax {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        Input { input }: Input<E::Float>,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let operator = SparseMaxGrad { geometry: self.geometry.clone() };
        Input { input: Some(engine.run(operator, InputAndGrad { input, grad }).output) }
    }
}

impl fmt::Display for SparseMax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Max of {:?}", self.geometry.map)
    }
}

/// The gradient of the input of a [`SparseMax`].
#[derive(Clone, Debug)]
pub struct SparseMaxGrad {
    /// Of the pool.
    pub geometry: PoolGeometry,
}

impl Operator for SparseMaxGrad {
    type Inputs<T, I> = InputAndGrad<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> InputAndGrad<Spec> {
        InputAndGrad { input: self.geometry.input(), grad: self.geometry.output() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.input() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.joins_nothing()
    }
}

impl NoGradient for SparseMaxGrad {}

impl fmt::Display for SparseMaxGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MaxGrad of {:?}", self.geometry.map)
    }
}
