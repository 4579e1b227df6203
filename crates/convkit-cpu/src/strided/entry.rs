//! The way in, for each number type.

use super::function::Function;
use super::map::Map;
use super::sum::Sum;
use super::view::View;
use crate::context::Context;
use crate::plan::Element;
use crate::simd::with_simd;
use crate::storage::{Stored, Values};

/// `f32` or `f64`. No method is generic, so that the kernels are compiled here once.
pub trait Strided: Element {
    /// The `function` of each pair of elements, as a dense tensor in the type of `xs`.
    fn map(context: &Context, function: Function, xs: &View<Self>, ys: &View<Self>)
    -> Stored<Self>;

    /// As [`Self::map`], over `xs` themselves.
    fn map_in_place(context: &Context, function: Function, xs: &mut [Self], ys: &View<Self>);

    /// The sums along the middle axis of `[outer, terms, inner]` values, each over `divisor`.
    fn sum(
        context: &Context,
        values: Values<Self>,
        terms_and_inner: [usize; 2],
        divisor: f64,
    ) -> Vec<Self>;
}

macro_rules! strided {
    ($float:ty) => {
        impl Strided for $float {
            fn map(
                context: &Context,
                function: Function,
                xs: &View<Self>,
                ys: &View<Self>,
            ) -> Stored<Self> {
                with_simd!(context.isa, $float, |simd| Map { simd, context, function }.of(xs, ys))
            }

            fn map_in_place(
                context: &Context,
                function: Function,
                xs: &mut [Self],
                ys: &View<Self>,
            ) {
                with_simd!(context.isa, $float, |simd| {
                    Map { simd, context, function }.in_place(xs, ys)
                })
            }

            fn sum(
                context: &Context,
                values: Values<Self>,
                [terms, inner]: [usize; 2],
                divisor: f64,
            ) -> Vec<Self> {
                with_simd!(context.isa, $float, |simd| {
                    Sum { simd, values, terms, inner }.run(context, divisor)
                })
            }
        }
    };
}

strided!(f32);
strided!(f64);
