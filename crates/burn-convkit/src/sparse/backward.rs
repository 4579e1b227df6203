//! The explicit backward of the sparse operators.

use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Map, Pool};

use crate::ConvkitBackend;
use crate::backend::autodiff::Differentiable;
use crate::conv::backward::Bilinear;

#[derive(Debug)]
pub(crate) struct SparseConv {
    pub map: Map,
    pub channels: [usize; 2],
}

impl<B: ConvkitBackend> Bilinear<B> for SparseConv {
    fn run(
        &self,
        pass: Pass,
        operands: [FloatTensor<B>; 2],
        bias: Option<FloatTensor<B>>,
    ) -> FloatTensor<B> {
        B::convkit_sparse_conv(&self.map, self.channels, pass, operands, bias)
    }

    fn bias_layout(&self, _: Pass) -> [usize; 3] {
        [self.map.output_rows(), self.channels[1], 1]
    }
}

/// A sum, an average or a maximum.
#[derive(Debug)]
pub(crate) struct SparsePool {
    pub map: Map,
    pub pool: Pool,
}

impl<B: ConvkitBackend> Differentiable<B> for SparsePool {
    fn forward(&self, inputs: Vec<FloatTensor<B>>) -> FloatTensor<B> {
        B::convkit_sparse_pool(&self.map, self.pool, inputs)
    }

    fn reads(&self, _: usize, _: usize) -> bool {
        self.pool == Pool::Max
    }

    fn gradient(
        &self,
        _: usize,
        saved: &[Option<FloatTensor<B>>],
        grad: FloatTensor<B>,
    ) -> FloatTensor<B> {
        match self.pool {
            Pool::Sum(scale) => {
                B::convkit_sparse_pool(&self.map.reversed(), Pool::Sum(scale.adjoint()), vec![grad])
            }
            _ => B::convkit_sparse_pool(
                &self.map,
                Pool::MaxGrad,
                saved.iter().flatten().cloned().chain([grad]).collect(),
            ),
        }
    }
}
