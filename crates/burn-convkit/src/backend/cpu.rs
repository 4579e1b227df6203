//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::borrow::Cow;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, FloatDType, TensorData, TensorMetadata};
use convkit_cpu::{Element as Kernels, Isa};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::ConvkitBackend;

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

/// Evaluates `$kernel` with `$inputs` as slices, in f64 or else in f32, and wraps its result.
macro_rules! on_slices {
    ($inputs:ident, $shape:expr, $kernel:expr) => {
        match $inputs[0].dtype() {
            DType::F64 => call::<Self, f64>($inputs, $shape, |$inputs| $kernel),
            _ => call::<Self, f32>($inputs, $shape, |$inputs| $kernel),
        }
    };
}

fn call<B: Host, T: Element>(
    inputs: Vec<FloatTensor<B>>,
    shape: Vec<usize>,
    kernel: impl FnOnce(&[&[T]]) -> Vec<T>,
) -> FloatTensor<B> {
    let cast = |tensor: FloatTensor<B>, dtype: DType| match tensor.dtype() == dtype {
        true => tensor,
        false => B::float_cast(tensor, FloatDType::from(dtype)),
    };
    let dtype = inputs[0].dtype();
    let inputs: Vec<_> = inputs.into_iter().map(|input| cast(input, T::dtype())).collect();
    let values: Vec<_> = inputs.iter().map(B::values::<T>).collect();
    let result = kernel(&values.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    cast(B::adopt(TensorData::new(result, shape)), dtype)
}

/// `impl ConvkitBackend` for each host backend. Rust allows no blanket impl beside the others.
macro_rules! cpu_kernels {
    ($($header:tt)+) => {
        $($header)+ {
            fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
                convkit_cpu::conv::fastest(geometry)
            }

            fn convkit_conv(
                geometry: &ConvGeometry,
                pass: Pass,
                operands: [FloatTensor<Self>; 2],
                bias: Option<FloatTensor<Self>>,
            ) -> FloatTensor<Self> {
                let inputs: Vec<_> = operands.into_iter().chain(bias).collect();
                on_slices!(inputs, geometry.result_shape(pass), {
                    let (operands, bias) = ([inputs[0], inputs[1]], inputs.get(2).copied());
                    Kernels::conv(Isa::best(), geometry, pass, operands, bias)
                })
            }

            fn convkit_sparse_conv(
                map: &Map,
                channels: [usize; 2],
                pass: Pass,
                operands: [FloatTensor<Self>; 2],
                bias: Option<FloatTensor<Self>>,
            ) -> FloatTensor<Self> {
                let inputs: Vec<_> = operands.into_iter().chain(bias).collect();
                on_slices!(inputs, map.result_shape(channels, pass), {
                    let (operands, bias) = ([inputs[0], inputs[1]], inputs.get(2).copied());
                    Kernels::sparse_conv(Isa::best(), map, channels, pass, operands, bias)
                })
            }

            fn convkit_sparse_pool(
                map: &Map,
                pool: Pool,
                inputs: Vec<FloatTensor<Self>>,
            ) -> FloatTensor<Self> {
                let channels = inputs[0].shape()[1];
                on_slices!(inputs, vec![pool.rows(map).1, channels], {
                    Kernels::sparse_pool(Isa::best(), map, channels, pool, inputs)
                })
            }

            fn convkit_channel_sum(
                values: FloatTensor<Self>,
                layout: [usize; 3],
            ) -> FloatTensor<Self> {
                let inputs = vec![values];
                on_slices!(inputs, vec![layout[1]], Kernels::channel_sum(inputs[0], layout))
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
