//! The explicit backward of a convolution.

use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::ConvkitBackend;
use crate::backend::autodiff::Differentiable;

/// One pass, whose inputs are its two operands and perhaps a bias.
#[derive(Debug)]
pub(crate) struct Conv {
    pub geometry: ConvGeometry,
    pub pass: Pass,
}

const BIAS: usize = 2;

impl<B: ConvkitBackend> Differentiable<B> for Conv {
    fn forward(&self, inputs: Vec<FloatTensor<B>>) -> FloatTensor<B> {
        B::convkit_conv(
            &self.geometry,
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
            return B::convkit_channel_sum(grad, self.geometry.result_layout(self.pass));
        }
        let other = saved[1 - of].clone().expect("saved, since this gradient reads it");
        let (pass, operands) = self.pass.gradient(of, other, grad);
        B::convkit_conv(&self.geometry, pass, operands, None)
    }
}
