//! Joining tensors along one axis, and its gradient.

use std::fmt;
use std::ops::Range;

use crate::error::{Problem, ShapeError, require};
use crate::limits::require_tensor;
use crate::operator::{
    Differentiable, Gradient, Input, MOST_SLOTS, NoGradient, Nothing, Operator, Output, Runs, Spec,
};
use crate::slots;

/// Up to [`Cat::MOST_PARTS`] tensors, one after another along one axis.
#[derive(Clone, Debug)]
pub struct Cat {
    /// Of the output.
    shape: Vec<usize>,
    axis: usize,
    /// Of each part, along the axis.
    lengths: Vec<usize>,
}

slots! {
    /// The inputs of [`Cat`], in the order in which they are joined.
    CatInputs<T> {
        /// Part 0.
        first: T,
        /// Part 1.
        second: Option<T>,
        /// Part 2.
        third: Option<T>,
        /// Part 3.
        fourth: Option<T>,
        /// Part 4.
        fifth: Option<T>,
        /// Part 5.
        sixth: Option<T>,
        /// Part 6.
        seventh: Option<T>,
        /// Part 7.
        eighth: Option<T>,
    }
}

impl<T> CatInputs<T> {
    /// Of one to [`Cat::MOST_PARTS`] parts.
    pub fn of(parts: impl IntoIterator<Item = T>) -> Self {
        let mut parts = parts.into_iter();
        let [first, second, third, fourth, fifth, sixth, seventh, eighth] =
            std::array::from_fn(|_| parts.next());
        let first = first.expect("at least one part");
        Self { first, second, third, fourth, fifth, sixth, seventh, eighth }
    }

    /// The inverse of [`Self::of`].
    pub fn parts(self) -> impl Iterator<Item = T> {
        let Self { first, second, third, fourth, fifth, sixth, seventh, eighth } = self;
        [Some(first), second, third, fourth, fifth, sixth, seventh, eighth].into_iter().flatten()
    }
}

impl Cat {
    /// The most parts of one operator.
    pub const MOST_PARTS: usize = MOST_SLOTS;

    /// Of parts with these shapes.
    ///
    /// # Panics
    ///
    /// If there are too many, one is empty, or [`Self::output_shape`] refuses them.
    pub fn new(parts: &[Vec<usize>], axis: usize) -> Self {
        assert!(parts.len() <= Self::MOST_PARTS && parts.iter().all(|part| !part.contains(&0)));
        let shape = Self::output_shape(parts, axis).expect("parts that fit together");
        Self { shape, axis, lengths: parts.iter().map(|part| part[axis]).collect() }
    }

    /// Of any number of parts, which have one rank and may be empty.
    ///
    /// # Errors
    ///
    /// If there is no part or no such axis, or the parts differ along another axis.
    pub fn output_shape(parts: &[Vec<usize>], axis: usize) -> Result<Vec<usize>, ShapeError> {
        Self::check(parts, axis).map_err(|problem| problem.of("cat"))
    }

    fn check(parts: &[Vec<usize>], axis: usize) -> Result<Vec<usize>, Problem> {
        require!(!parts.is_empty(), InvalidOption, "there are no parts; there must be at least 1");
        let first = &parts[0];
        let rank = first.len();
        require!(
            axis < rank,
            Rank,
            "part 0 has shape {first:?}, and so no axis {axis}; the axis must be below {rank}"
        );
        let mut shape = first.clone();
        for (number, part) in parts.iter().enumerate().skip(1) {
            require!(
                (0..rank).all(|other| other == axis || part[other] == first[other]),
                Mismatch,
                "part {number} has shape {part:?}, but part 0 has {first:?}; they may differ only \
                 along axis {axis}"
            );
            shape[axis] = shape[axis].saturating_add(part[axis]);
        }
        require_tensor("output", &shape).map(|()| shape)
    }

    /// The output as `[rows, len]`. Each part fills some columns of every row.
    pub fn layout(&self) -> [usize; 2] {
        let (outer, inner) = self.shape.split_at(self.axis);
        [outer.iter().product(), inner.iter().product()]
    }

    /// The columns of one `part`.
    pub fn columns(&self, part: usize) -> Range<usize> {
        let inner: usize = self.shape[self.axis + 1..].iter().product();
        let start: usize = self.lengths[..part].iter().sum();
        start * inner..(start + self.lengths[part]) * inner
    }

    fn output(&self) -> Spec {
        Spec::channels_first(self.shape.clone(), self.shape.len() - 1 - self.axis)
    }

    fn part(&self, part: usize) -> Spec {
        let mut spec = self.output();
        spec.shape[self.axis] = self.lengths[part];
        spec
    }
}

impl Operator for Cat {
    type Inputs<T, I> = CatInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> CatInputs<Spec> {
        CatInputs::of((0..self.lengths.len()).map(|part| self.part(part)))
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.output() }
    }

    fn gives_zeros(&self) -> bool {
        false
    }
}

impl Differentiable for Cat {
    type Saved<T, I> = Nothing;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &CatInputs<bool>, _: CatInputs<T>, _: Output<T>) -> Nothing {
        Nothing
    }
}

impl<E: Runs<CatGrad>> Gradient<E> for Cat {
    fn backward(
        &self,
        engine: &E,
        wanted: &CatInputs<bool>,
        _: Nothing,
        grad: E::Float,
    ) -> CatInputs<Option<E::Float>> {
        let cut = |part| {
            engine.run(CatGrad { cat: self.clone(), part }, Input { input: grad.clone() }).output
        };
        CatInputs::of(wanted.parts().enumerate().map(|(part, wanted)| wanted.then(|| cut(part))))
    }
}

impl fmt::Display for Cat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cat of {:?} along axis {} of {:?}", self.lengths, self.axis, self.shape)
    }
}

/// The gradient of one part of a [`Cat`]: a dense copy of its columns.
#[derive(Clone, Debug)]
pub struct CatGrad {
    /// The forward pass.
    pub cat: Cat,
    /// Counted from 0.
    pub part: usize,
}

impl Operator for CatGrad {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.cat.output() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.cat.part(self.part) }
    }

    fn gives_zeros(&self) -> bool {
        false
    }
}

impl NoGradient for CatGrad {}

impl fmt::Display for CatGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward to part {} of {}", self.part, self.cat)
    }
}
