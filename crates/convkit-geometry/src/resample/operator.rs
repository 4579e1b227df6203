//! The resampling operator, whose gradient is its own transpose.

use std::fmt;

use super::geometry::ResampleGeometry;
use super::table::Table;
use crate::operator::{Differentiable, Gradient, Input, Nothing, Operator, Output, Runs, Spec};

/// An average pool, a resize or a padding, or the gradient of one.
#[derive(Clone, Debug)]
pub struct Resample {
    /// Of the resampling itself, even if this is its transpose.
    pub geometry: ResampleGeometry,
    /// Whether this is the transpose, which is the input's gradient.
    pub transposed: bool,
}

impl Resample {
    /// The depth, height and width of what it reads.
    pub fn sources(&self) -> [usize; 3] {
        self.geometry.lines().map(|line| if self.transposed { line.output } else { line.input })
    }

    /// The depth, height and width of what it computes.
    pub fn targets(&self) -> [usize; 3] {
        self.geometry.lines().map(|line| if self.transposed { line.input } else { line.output })
    }

    /// The terms along depth, height and width.
    pub fn tables(&self) -> [Table; 3] {
        self.geometry.lines().map(|line| Table::new(&line, self.transposed))
    }

    /// A bound on the spans of all its tables, and one on their weights.
    pub fn most_table_entries(&self) -> [usize; 2] {
        let entries = self.geometry.lines().map(|line| Table::most_entries(&line, self.transposed));
        [0, 1].map(|kind| entries.iter().map(|counts| counts[kind]).sum())
    }
}

impl Operator for Resample {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.spec(self.sources()) }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.spec(self.targets()) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.planes() == 0
    }
}

impl Differentiable for Resample {
    type Saved<T, I> = Nothing;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &Input<bool>, _: Input<T>, _: Output<T>) -> Nothing {
        Nothing
    }
}

impl<E: Runs<Resample>> Gradient<E> for Resample {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        _: Nothing,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let transpose = Self { geometry: self.geometry.clone(), transposed: !self.transposed };
        Input { input: Some(engine.run(transpose, Input { input: grad }).output) }
    }
}

impl fmt::Display for Resample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pass = if self.transposed { "Backward" } else { "Forward" };
        let [input, output] = [self.inputs().input.shape, self.outputs().output.shape];
        write!(f, "{pass} of a resampling {input:?} -> {output:?}")
    }
}
