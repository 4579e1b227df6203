//! A sample of each trait's methods gives the inner backend's results.
//!
//! Clippy checks that the wrapper lists every method, and a macro writes their bodies.

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn::tensor::ops::{AttentionModuleOptions, DeformConvOptions};
use burn::tensor::quantization::{QuantScheme, QuantStore};
use burn::tensor::{DType, Transaction, activation, module, read_sync};
use burn_convkit::Convkit;

use crate::support::{assert_close, random, with_kernels};

fn floats<B: Backend>() -> Vec<TensorData> {
    let [x, y] = [1, 2].map(|seed| random::<B, 2>([6, 6], seed));
    let (sorted, order) = x.clone().sort_with_indices(1);
    let results = [
        x.clone().matmul(y.clone()),
        x.clone().exp().log1p().cumsum(0),
        x.clone().atan2(y.clone()),
        x.clone().gather(1, order).repeat_dim(0, 2),
        x.clone().slice_assign(s![1..3, ..], y.slice(s![4.., ..])),
        x.clone().max_dim(1).cast(DType::F64),
        sorted,
        activation::softmax(x.clone(), 1),
        activation::log_sigmoid(x),
    ];
    results.map(Tensor::into_data).into()
}

fn ints_and_bools<B: Backend>() -> Vec<TensorData> {
    let x = Tensor::<B, 1, Int>::arange(-6..6, &Default::default()).reshape([3, 4]);
    let mask = x.clone().remainder_scalar(3).equal_elem(0);
    let transaction = Transaction::default()
        .register(x.clone().abs().bitwise_left_shift_scalar(2.elem()).sum_dim(0))
        .register(mask.clone().bool_xor(x.clone().greater_elem(0)).flip([0]))
        .register(x.clone().float())
        .register(x.mask_fill(mask.clone(), 9).argmax(1))
        .register(mask.clone().any_dim(1))
        .register(mask.argwhere());
    transaction.execute()
}

fn quantized<B: Backend>() -> Vec<TensorData> {
    let scheme = QuantScheme::default().with_store(QuantStore::Native);
    let [x, y] = [1, 2].map(|seed| random::<B, 2>([4, 4], seed).quantize_dynamic(&scheme));
    let results = [x.clone() + y.clone(), x.clone().matmul(y), x.clone().transpose(), x.exp()];
    results.map(|result| result.dequantize().into_data()).into()
}

fn modules<B: Backend>() -> Vec<TensorData> {
    let image = |shape, seed| random::<B, 4>(shape, seed);
    let primitive = |shape, seed| image(shape, seed).into_primitive().tensor();
    let grads = B::deform_conv2d_backward(
        primitive([1, 2, 4, 4], 1),
        primitive([1, 8, 3, 3], 2),
        primitive([2, 2, 2, 2], 3),
        None,
        None,
        primitive([1, 2, 3, 3], 4),
        DeformConvOptions::new([1; 2], [0; 2], [1; 2], 1, 1),
    );
    let [query, key, value] = [1, 2, 3].map(|seed| image([1, 2, 3, 4], seed));
    let attended =
        module::attention(query, key, value, None, None, AttentionModuleOptions::default());
    let words = Tensor::<B, 2, Int>::from_data([[2, 0]], &Default::default());
    let mut results =
        vec![attended.into_data(), module::embedding(random([3, 4], 1), words).into_data()];
    for grad in [grads.x_grad, grads.offset_grad, grads.weight_grad] {
        results.push(read_sync(B::float_into_data(grad)).unwrap());
    }
    results
}

fn samples<B: Backend>() -> Vec<TensorData> {
    [floats::<B>(), ints_and_bools::<B>(), quantized::<B>()].concat()
}

fn agree<Wrapped: Backend<Device = Inner::Device>, Inner: Backend>() {
    let (got, kernels) = with_kernels(samples::<Wrapped>);
    assert_eq!(got, samples::<Inner>());
    assert!(kernels.is_empty(), "{kernels:?}");
    // NdArray's threads add up a deformable convolution's gradient in any order.
    assert_close(&modules::<Wrapped>(), &modules::<Inner>(), 1e-6, "modules");

    let device = Default::default();
    assert_eq!(Wrapped::name(&device), format!("convkit<{}>", Inner::name(&device)));
    assert!(!Wrapped::ad_enabled(&device));
    for dtype in [DType::F16, DType::F64] {
        assert_eq!(Wrapped::dtype_usage(&device, dtype), Inner::dtype_usage(&device, dtype));
    }
}

#[test]
fn flex() {
    agree::<Convkit<Flex>, Flex>();
}

#[test]
fn ndarray() {
    agree::<Convkit<NdArray>, NdArray>();
}
