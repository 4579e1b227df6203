//! The explicit backward of a convolution, dense or sparse.

use std::fmt::Debug;

use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::ConvkitBackend;
use crate::backend::autodiff::Differentiable;

/// A convolution's three passes, each of which has the other two as its gradients.
pub(crate) trait Bilinear<B: ConvkitBackend>: Debug + Send + 'static {
    fn run(
        &self,
        pass: Pass,
        operands: [FloatTensor<B>; 2],
        bias: Option<FloatTensor<B>>,
    ) -> FloatTensor<B>;

    /// The result of `pass` as `[outer, channels, positions]`.
    fn bias_layout(&self, pass: Pass) -> [usize; 3];
}

impl<B: ConvkitBackend> Bilinear<B> for ConvGeometry {
    fn run(
        &self,
        pass: Pass,
        operands: [FloatTensor<B>; 2],
        bias: Option<FloatTensor<B>>,
    ) -> FloatTensor<B> {
        B::convkit_conv(self, pass, operands, bias)
    }

    fn bias_layout(&self, pass: Pass) -> [usize; 3] {
        self.result_layout(pass)
    }
}

/// One pass, whose inputs are its two operands and perhaps a bias.
#[derive(Debug)]
pub(crate) struct Conv<C> {
    pub passes: C,
    pub pass: Pass,
}

const BIAS: usize = 2;

impl<B: ConvkitBackend, C: Bilinear<B>> Differentiable<B> for Conv<C> {
    fn forward(&self, inputs: Vec<FloatTensor<B>>) -> FloatTensor<B> {
        self.passes.run(
            self.pass,
            [inputs[0].clone(), inputs[1].clone()],
            inputs.get(BIAS).cloned(),
        )
    }

    fn reads(&self, of: usize, input: usize) -> bool {
        matches!((of, input), (0, 1) | (1, 0))
    }

    fn gradient(
        &self,
        of: usize,
        saved: &[Option<FloatTensor<B>>],
        grad: FloatTensor<B>,
    ) -> FloatTensor<B> {
        if of == BIAS {
            return B::convkit_channel_sum(grad, self.passes.bias_layout(self.pass));
        }
        let other = saved[1 - of].clone().expect("saved, since this gradient reads it");
        let (pass, operands) = self.pass.gradient(of, other, grad);
        self.passes.run(pass, operands, None)
    }
}
