//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::borrow::Cow;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, FloatDType, TensorData, TensorMetadata};
use convkit_cpu::Isa;
use convkit_geometry::conv::{ConvGeometry, Pass};

/// A type that both Burn and the kernels know.
pub(super) trait Element: convkit_cpu::Element + burn::tensor::Element {}
impl<T: convkit_cpu::Element + burn::tensor::Element> Element for T {}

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
            DType::F64 => call::<B, f64>($inputs, $shape, |$inputs| $kernel),
            _ => call::<B, f32>($inputs, $shape, |$inputs| $kernel),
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

pub(super) fn conv<B: Host>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: [FloatTensor<B>; 2],
    bias: Option<FloatTensor<B>>,
) -> FloatTensor<B> {
    let inputs: Vec<_> = operands.into_iter().chain(bias).collect();
    on_slices!(
        inputs,
        geometry.result_shape(pass),
        convkit_cpu::Element::conv(
            Isa::best(),
            geometry,
            pass,
            [inputs[0], inputs[1]],
            inputs.get(2).copied()
        )
    )
}

pub(super) fn channel_sum<B: Host>(values: FloatTensor<B>, layout: [usize; 3]) -> FloatTensor<B> {
    let inputs = vec![values];
    on_slices!(inputs, vec![layout[1]], convkit_cpu::Element::channel_sum(inputs[0], layout))
}

/// The body of `impl ConvkitBackend` for a [`Host`].
macro_rules! cpu_kernels {
    () => {
        fn convkit_fastest(
            geometry: &convkit_geometry::conv::ConvGeometry,
        ) -> convkit_geometry::conv::ConvGeometry {
            convkit_cpu::conv::fastest(geometry)
        }

        fn convkit_conv(
            geometry: &convkit_geometry::conv::ConvGeometry,
            pass: convkit_geometry::conv::Pass,
            operands: [FloatTensor<Self>; 2],
            bias: Option<FloatTensor<Self>>,
        ) -> FloatTensor<Self> {
            super::cpu::conv::<Self>(geometry, pass, operands, bias)
        }

        fn convkit_channel_sum(values: FloatTensor<Self>, layout: [usize; 3]) -> FloatTensor<Self> {
            super::cpu::channel_sum::<Self>(values, layout)
        }
    };
}
pub(super) use cpu_kernels;
