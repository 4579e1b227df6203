//! The backend's type.

use std::marker::PhantomData;

use burn::tensor::backend::BackendTypes;

use super::algorithms::{Algorithms, Fastest};
use super::inner::Inner;

/// The backend `B`, which is `Flex` or `NdArray`, with this crate's kernels under Burn's own layers.
///
/// It speeds up a model that you cannot or would rather not edit, such as one from burn-onnx.
/// Convolutions, pools, interpolation, activations and the arithmetic of norms run our kernels, in
/// both directions. Everything else is `B`'s, and so are the devices and the records.
///
/// ```
/// use burn::backend::{Autodiff, Flex};
/// use burn::nn::conv::Conv2dConfig;
/// use burn::prelude::*;
///
/// type B = Autodiff<burn_convkit::Convkit<Flex>>; // It was `Autodiff<Flex>`.
///
/// let device = Default::default();
/// let conv = Conv2dConfig::new([3, 8], [3, 3]).init::<B>(&device);
/// let grads = conv.forward(Tensor::ones([2, 3, 16, 16], &device)).sum().backward();
/// assert_eq!(conv.weight.grad(&grads).unwrap().dims(), [8, 3, 3, 3]);
/// ```
///
/// `Convkit<B, Direct>` rules out Winograd's rounding; see [`Direct`](crate::Direct). This crate's
/// own layers work on either.
#[derive(Clone, Copy, Debug, Default)]
pub struct Convkit<B, A = Fastest>(PhantomData<(B, A)>);

impl<B: Inner, A: Algorithms> BackendTypes for Convkit<B, A> {
    type Device = B::Device;
    type FloatTensorPrimitive = B::FloatTensorPrimitive;
    type FloatElem = B::FloatElem;
    type IntTensorPrimitive = B::IntTensorPrimitive;
    type IntElem = B::IntElem;
    type BoolTensorPrimitive = B::BoolTensorPrimitive;
    type BoolElem = B::BoolElem;
    type QuantizedTensorPrimitive = B::QuantizedTensorPrimitive;
}
