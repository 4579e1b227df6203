//! The entry point of the kernels.

use convkit_geometry::Op;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::gpu::{Buffer, Gpu, GpuError};

impl<R: Runtime> Gpu<R> {
    /// Fails if `op`, or its backward pass, would need a buffer that is too large.
    pub fn check(&self, op: &Op) -> Result<(), GpuError> {
        let largest = op.operand_lens().0.into_iter().chain(op.result_lens()).fold(0, usize::max);
        self.check_len(largest)?;
        // What the kernels hold besides, in 32 bits or the accumulator's type.
        self.widened().check_len(match op {
            Op::Conv(geometry, _) => crate::conv::transformed_weights(geometry),
            Op::SparseConv(map, ..) | Op::SparsePool(map, ..) => {
                largest.max(map.pair_count()).max(map.input_rows().max(map.output_rows()) + 1)
            }
            Op::Row(geometry) | Op::RowGrad(geometry, _) => crate::row::largest_scratch(geometry),
            Op::Unfold(geometry) | Op::Fold(geometry) if geometry.averaged() => geometry.volume(),
            Op::Moments(geometry) | Op::Norm(geometry) | Op::NormGrad(geometry, _) => {
                crate::norm::table_len(geometry)
            }
            _ => 0,
        })
    }

    /// The results of `op`.
    ///
    /// # Panics
    ///
    /// If `op` takes another number of operands.
    pub fn run(&self, op: &Op, operands: &[Handle]) -> Result<Vec<Handle>, GpuError> {
        self.check(op)?;
        let lens = op.lens_of(operands.len()).unwrap_or_else(|| panic!("operands of {op:?}"));
        let wide = self.widened();
        let typed = |is_wide| if is_wide { &wide } else { self };
        let operand =
            |index| typed(op.operand_is_wide(index)).operand(&operands[index], lens[index]);
        let operands = (0..operands.len()).map(operand).collect::<Result<Vec<_>, _>>()?;
        let element = typed(op.result_is_wide()).element;
        let results: Vec<_> =
            op.result_lens().into_iter().map(|len| self.empty(len, element)).collect();

        // A sparse convolution of no rows still gives its bias.
        if matches!(op, Op::SparseConv(..)) || operands.iter().all(|operand| operand.len() > 0) {
            self.launch(op, &operands, &results);
        } else {
            results.iter().for_each(|result| self.fill(result, None));
        }
        Ok(results.into_iter().map(Buffer::into_handle).collect())
    }

    fn launch(&self, op: &Op, operands: &[Buffer], results: &[Buffer]) {
        let Some(result) = results.first() else { return };
        match op {
            Op::Conv(geometry, pass) => self.conv(geometry, *pass, operands, result),
            Op::SparseConv(map, channels, pass) => {
                self.sparse_conv(map, *channels, *pass, operands, result)
            }
            Op::SparsePool(map, channels, pool) => {
                self.sparse_pool(map, *channels, *pool, operands, result)
            }
            Op::ChannelSum(layout) => self.channel_sum(*layout, &operands[0], result),
            Op::Row(geometry) => self.row(geometry, operands, result),
            Op::RowGrad(geometry, wanted) => {
                self.row_grad(geometry, operands, wanted.split(results))
            }
            Op::Unfold(geometry) => self.unfold(geometry, &operands[0], result),
            Op::Fold(geometry) => self.fold(geometry, &operands[0], result),
            Op::Moments(geometry) => self.moments(geometry, &operands[0], result),
            Op::Norm(geometry) => self.norm(geometry, operands, result),
            Op::NormGrad(geometry, wanted) => {
                self.norm_grad(geometry, operands, wanted.split(results))
            }
        }
    }
}
