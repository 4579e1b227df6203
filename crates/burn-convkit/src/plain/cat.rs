//! Joining tensors, and its gradient.

use burn::prelude::*;
use convkit_geometry::cat::{Cat, CatGrad, CatInputs};
use convkit_geometry::operator::{Input, Output};

use super::kernel::{Floats, Kernel};
use crate::tensors::flatten;

impl Kernel for Cat {
    fn compute<B: Backend>(&self, inputs: CatInputs<Floats<B>>) -> Output<Floats<B>> {
        let [rows, _] = self.layout();
        let as_rows =
            |(part, values): (usize, Floats<B>)| values.reshape([rows, self.columns(part).len()]);
        Output {
            output: flatten(Tensor::cat(inputs.parts().enumerate().map(as_rows).collect(), 1)),
        }
    }
}

impl Kernel for CatGrad {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let columns = self.cat.columns(self.part);
        let whole = input.reshape(self.cat.layout());
        Output { output: flatten(whole.narrow(1, columns.start, columns.len())) }
    }
}
