//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::borrow::Cow;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, FloatDType, TensorData, TensorMetadata};
use convkit_cpu::{Element as Kernels, Isa};
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

use crate::ConvkitBackend;
use crate::operands::result_dtype;

/// A type that both Burn and the kernels know.
pub(super) trait Element: Kernels + burn::tensor::Element {}
impl<T: Kernels + burn::tensor::Element> Element for T {}

/// A backend whose tensors live in host memory.
pub(super) trait Host: Backend {
    /// The values in row-major order, copied only if they are not stored that way.
    fn values<T: Element>(tensor: &FloatTensor<Self>) -> Cow<'_, [T]>;

    /// Takes over `data` without a copy.
    fn adopt(data: TensorData) -> FloatTensor<Self>;
}

/// Computes in `T`, to which it converts any operand of another type.
fn run<B: Host, T: Element>(op: &Op, operands: Vec<FloatTensor<B>>) -> Vec<FloatTensor<B>> {
    let cast = |tensor: FloatTensor<B>, dtype: DType| match tensor.dtype() == dtype {
        true => tensor,
        false if tensor.shape().num_elements() == 0 => {
            B::float_zeros(tensor.shape(), &B::float_device(&tensor), dtype.into())
        }
        false => B::float_cast(tensor, FloatDType::from(dtype)),
    };
    let dtype = result_dtype(op, operands[0].dtype());
    let operands: Vec<_> = operands.into_iter().map(|operand| cast(operand, T::dtype())).collect();
    let values: Vec<_> = operands.iter().map(B::values::<T>).collect();
    let results = T::run(Isa::best(), op, &values.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    let tensor =
        |(result, shape)| cast(B::adopt(TensorData::new::<T, Vec<usize>>(result, shape)), dtype);
    results.into_iter().zip(op.result_shapes()).map(tensor).collect()
}

/// `impl ConvkitBackend` for each host backend. Rust allows no blanket impl beside the others.
macro_rules! cpu_kernels {
    ($($header:tt)+) => {
        $($header)+ {
            fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
                convkit_cpu::conv::fastest(geometry)
            }

            fn convkit_run(op: &Op, operands: Vec<FloatTensor<Self>>) -> Vec<FloatTensor<Self>> {
                match operands[0].dtype() {
                    DType::F64 => run::<Self, f64>(op, operands),
                    _ => run::<Self, f32>(op, operands),
                }
            }
        }
    };
}

#[cfg(feature = "flex")]
cpu_kernels!(impl ConvkitBackend for burn::backend::Flex);

#[cfg(feature = "ndarray")]
const _: () = {
    use burn::backend::ndarray::*;
    cpu_kernels! {
        impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> ConvkitBackend
            for NdArray<E, I, Q>
        where
            NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
    }
};
