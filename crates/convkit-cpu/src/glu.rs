//! The gated linear unit and its gradient, each in one pass.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::Activation;
use convkit_geometry::glu::{Glu, GluGrad};
use convkit_geometry::operator::{Input, InputAndGrad, Output as Outputs};

use crate::activation::activate;
use crate::context::Context;
use crate::copy::gather;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, blocks, parts};
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::simd::Simd;

const NAME: &str = "Elementwise";
/// Values that are staged at once, on the stack.
const PIECE: usize = 256;
/// Outputs of one task.
const TASK: usize = 128 * PIECE;

pub(crate) fn plan<S: Simd>(simd: S, glu: &Glu, context: &Context) -> AnyKernel<S::Elem> {
    Forward(Halves::new(simd, glu, context)).erased()
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &GluGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Backward(Halves::new(simd, &operator.glu, context)).erased()
}

struct Forward<S>(Halves<S>);

impl<S: Simd> Kernel<S::Elem> for Forward<S> {
    type Operator = Glu;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        self.0.map(
            input,
            #[inline(always)]
            |_, values, [gates]| {
                gates.iter_mut().zip(values).for_each(|(gate, &value)| *gate = *gate * value);
            },
        )
    }
}

struct Backward<S>(Halves<S>);

impl<S: Simd> Kernel<S::Elem> for Backward<S> {
    type Operator = GluGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, inputs: InputAndGrad<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        self.0.map(
            inputs.input,
            #[inline(always)]
            |at, values, [gates, gate_grads]| {
                prefetch(inputs.grad, at + LOOKAHEAD, values.len());
                differentiate(values, &inputs.grad[at..], gates, gate_grads);
            },
        )
    }
}

/// Replaces the `gates` by the gradients of the `values`.
#[inline(always)]
fn differentiate<T: Float>(values: &[T], grads: &[T], gates: &mut [T], gate_grads: &mut [T]) {
    for (((&value, &grad), gate), gate_grad) in values.iter().zip(grads).zip(gates).zip(gate_grads)
    {
        *gate_grad = grad * *gate * value * (T::ONE - *gate);
        *gate = grad * *gate;
    }
}

/// What both passes share.
struct Halves<S> {
    simd: S,
    context: Context,
    workers: Workers,
    rows: usize,
    /// Of each half of a row.
    len: usize,
}

impl<S: Simd> Halves<S> {
    fn new(simd: S, glu: &Glu, context: &Context) -> Self {
        let [rows, len] = glu.layout();
        let workers = Workers::for_moving(context, 3 * rows * len);
        Self { simd, context: *context, workers, rows, len }
    }

    /// Gives `[rows, N, len]`. `compute` takes a piece's place among the unit's outputs and its values,
    /// and fills `N` results. The first of those holds the sigmoids of the gates.
    fn map<const N: usize>(
        &self,
        input: &[S::Elem],
        compute: impl Fn(usize, &[S::Elem], [&mut [S::Elem]; N]) + Sync,
    ) -> Outputs<Vec<S::Elem>> {
        let output = Output::new(&self.context, self.rows * N * self.len);
        let tasks = blocks([self.rows, self.len], [TASK.div_ceil(self.len), TASK]);
        self.workers.for_each(tasks, |[rows, columns]| {
            let area = Area::block(N * rows.start..N * rows.end, columns.clone(), self.len);
            // SAFETY: blocks do not overlap.
            let region = unsafe { output.region(area) };
            self.map_block(input, [rows, columns], &compute, region);
        });
        // SAFETY: the blocks cover the result, and each writes all its pieces.
        Outputs { output: unsafe { output.finish() } }
    }

    fn map_block<const N: usize>(
        &self,
        input: &[S::Elem],
        [rows, columns]: [Range<usize>; 2],
        compute: &impl Fn(usize, &[S::Elem], [&mut [S::Elem]; N]),
        mut region: Region<S::Elem>,
    ) {
        let mut staged = [[S::Elem::ZERO; PIECE]; N];
        self.simd.vectorize(
            #[inline(always)]
            || {
                for (index, row) in rows.enumerate() {
                    let (values, gates) = input[2 * row * self.len..].split_at(self.len);
                    for piece in parts(columns.clone(), PIECE) {
                        let Range { start, end } = piece;
                        prefetch(values, start + LOOKAHEAD, piece.len());
                        prefetch(gates, start + LOOKAHEAD, piece.len());
                        let results = staged.each_mut().map(|result| &mut result[..piece.len()]);
                        gather(self.simd, results[0], &gates[start..], 1);
                        activate(self.simd, Activation::Sigmoid, results[0]);
                        compute(row * self.len + start, &values[start..end], results);
                        for (half, result) in staged.iter().enumerate() {
                            let result = &result[..piece.len()];
                            region.stream::<S>(N * index + half, start - columns.start, result);
                        }
                    }
                }
            },
        );
    }
}
