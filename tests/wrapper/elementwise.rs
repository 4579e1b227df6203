//! Arithmetic, activations, copies and sums equal the inner backend's, whatever the strides.

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorPrimitive, activation, module};
use burn_convkit::Convkit;

use crate::support::{assert_close, outcome, random, random_data, tensor, with_kernels};

type Image<B> = Tensor<B, 4>;
type Function<B> = fn(Image<B>, Image<B>) -> Image<B>;

const SHAPE: [usize; 4] = [2, 18, 5, 7];
/// So large that even the simplest function of dense operands is ours.
const LARGE: [usize; 4] = [2, 18, 43, 43];

/// One of the backend's own methods, which only `Autodiff` calls.
fn by<B: Backend>(
    method: fn(FloatTensor<B>, FloatTensor<B>) -> FloatTensor<B>,
    x: Image<B>,
    y: Image<B>,
) -> Image<B> {
    let shape: [usize; 4] = std::array::from_fn(|axis| x.dims()[axis].max(y.dims()[axis]));
    let [x, y] = [x, y].map(|tensor| tensor.expand(shape).into_primitive().tensor());
    Tensor::from_primitive(TensorPrimitive::Float(method(x, y)))
}

fn functions<B: Backend>() -> Vec<(&'static str, Function<B>)> {
    vec![
        ("add", |x, y| x + y),
        ("sub", |x, y| x - y),
        ("mul", |x, y| x * y),
        ("div", |x, y| x / (y + 2)),
        ("sub from", |x, y| y - x),
        ("div into", |x, y| y / (x + 2)),
        ("add_scalar", |x, _| x + 2),
        ("sub_scalar", |x, _| x - 2),
        ("mul_scalar", |x, _| x * 3),
        ("div_scalar", |x, _| x / 3),
        ("neg", |x, _| -x),
        ("square", |x, _| x.square()),
        ("cube", |x, _| x.powf_scalar(3.0)),
        ("clamp", |x, _| x.clamp(-0.25, 0.5)),
        ("clamp_min", |x, _| x.clamp_min(0.25)),
        ("clamp_max", |x, _| x.clamp_max(0.25)),
        ("relu", |x, _| activation::relu(x)),
        ("leaky_relu", |x, _| activation::leaky_relu(x, 0.125)),
        ("prelu", |x, y| by(B::prelu, x, y)),
        ("gelu", |x, _| activation::gelu(x)),
        ("sigmoid", |x, _| activation::sigmoid(x)),
        ("hard_sigmoid", |x, _| activation::hard_sigmoid(x, 0.75, 0.5)),
        ("tanh", |x, _| x.tanh()),
        ("relu_backward", |x, y| by(B::relu_backward, y, x)),
        ("sigmoid_backward", |x, y| by(B::sigmoid_backward, y, x)),
        ("gelu_backward", |x, y| by(B::gelu_backward, y, x)),
        ("sum_dim 0", |x, _| x.sum_dim(0)),
        ("sum_dim 3", |x, _| x.sum_dim(3)),
        ("mean_dim 1", |x, _| x.mean_dim(1)),
        ("mean_dim 3", |x, _| x.mean_dim(3)),
        ("reshape", |x, _| x.swap_dims(0, 3).reshape([2, 18, 1, -1])),
    ]
}

/// Dense, channels-last, with the batch inside, and sliced. The last two are broadcast.
fn operand<B: Backend>(layout: usize, dtype: DType, seed: u64) -> Image<B> {
    let of = |shape: [usize; 4]| tensor::<B, 4>(&random_data(&shape, seed), dtype);
    match layout {
        0 => of(SHAPE),
        1 => of([2, 5, 7, 18]).permute([0, 3, 1, 2]),
        2 => of([18, 2, 5, 7]).swap_dims(0, 1),
        3 => of([3, 20, 5, 9]).slice(s![1.., 2.., .., 1..8]),
        4 => of([1, 18, 1, 1]),
        _ => of([2, 1, 5, 7]),
    }
}

fn agree<Wrapped: Backend, Inner: Backend>(dtype: DType, tolerance: f64, left_out: &[&str]) {
    for ((name, ours), (_, theirs)) in functions::<Wrapped>().into_iter().zip(functions::<Inner>())
    {
        for [x_layout, y_layout] in [[0, 0], [0, 4], [1, 0], [0, 1], [2, 5], [3, 3]] {
            let case = format!("{name} in {dtype:?} of layouts {x_layout} and {y_layout}");
            let operands = || [operand(x_layout, dtype, 1), operand(y_layout, dtype, 2)];
            let [x, y] = operands();
            let (got, kernels) = with_kernels(|| ours(x, y).into_data());
            assert_eq!(got.dtype, dtype, "{case}");
            // NdArray cannot lend a tensor that has gaps.
            let is_lent = Inner::name(&Default::default()) == "flex" || y_layout < 2;
            let may_suit_inner = x_layout == 0 && dtype.size() > 2;
            assert!(!kernels.is_empty() || !is_lent || may_suit_inner, "{case} ran none of ours");

            let [x, y] = operands();
            assert_eq!(ours(x.clone(), y.clone()).into_data(), got, "{case}, shared");
            assert_eq!([x, y].map(Tensor::into_data), operands().map(Tensor::into_data), "{case}");

            if !left_out.contains(&name) {
                let want = theirs(operand(x_layout, dtype, 1), operand(y_layout, dtype, 2));
                assert_close(&[got], &[want.into_data()], tolerance, &case);
            }
        }
    }
}

#[test]
fn on_flex() {
    agree::<Convkit<Flex>, Flex>(DType::F32, 1e-6, &[]);
    agree::<Convkit<Flex>, Flex>(DType::F64, 1e-13, &[]);
    agree::<Convkit<Flex>, Flex>(DType::F16, 2e-3, &[]);
    agree::<Convkit<Flex>, Flex>(DType::BF16, 2e-2, &[]);
}

#[test]
fn a_number_is_rounded_to_a_half_type_as_on_flex() {
    fn run<B: Backend>(dtype: DType) -> [TensorData; 2] {
        let x = operand::<B>(1, dtype, 1);
        [x.clone() / 100_000.0, x * 1.003].map(Tensor::into_data)
    }
    for dtype in [DType::F16, DType::BF16] {
        let (got, kernels) = with_kernels(|| run::<Convkit<Flex>>(dtype));
        assert_eq!(kernels, ["Map"; 2]);
        assert_close(&got, &run::<Flex>(dtype), 0.0, dtype.name());
    }
}

#[test]
fn a_later_slice_of_an_unshared_tensor_is_not_overwritten() {
    fn run<B: Backend>() -> [TensorData; 1] {
        [random::<B, 4>(SHAPE, 1).slice(1..).tanh().into_data()]
    }
    let (got, kernels) = with_kernels(run::<Convkit<Flex>>);
    assert_eq!(kernels, ["Map"]);
    assert_close(&got, &run::<Flex>(), 1e-6, "a slice");
}

#[test]
fn on_ndarray() {
    // It takes the derivative of an approximation of GELU.
    agree::<Convkit<NdArray>, NdArray>(DType::F32, 1e-6, &["gelu_backward"]);
}

#[test]
fn dense_operands_are_ours_if_they_are_large_or_broadcast() {
    let data = [1, 2].map(|seed| random_data(&LARGE, seed).convert::<f32>());
    let both = functions::<Convkit<Flex>>().into_iter().zip(functions::<Flex>());
    for ((name, ours), (_, theirs)) in both {
        let [x, y] = data.each_ref().map(|data| tensor(data, DType::F32));
        let (got, kernels) = with_kernels(|| ours(x, y).into_data());
        assert!(!kernels.is_empty(), "{name} ran none of ours");
        let [x, y] = data.each_ref().map(|data| tensor(data, DType::F32));
        assert_close(&[got], &[theirs(x, y).into_data()], 1e-6, name);
    }
    let small = |layout| operand::<Convkit<Flex>>(layout, DType::F32, 1);
    assert_eq!(with_kernels(|| small(0) * small(4)).1, ["MapInPlace"]);
    assert!(with_kernels(|| small(0) * small(0)).1.is_empty());
}

#[test]
fn an_operand_that_is_not_shared_is_overwritten() {
    fn check<B: Backend>() {
        let fresh = || Tensor::<B, 4>::ones(LARGE, &Default::default());
        let shared = fresh();
        assert_eq!(with_kernels(|| fresh() - shared.clone()).1, ["MapInPlace"]);
        assert_eq!(with_kernels(|| shared.clone() - fresh()).1, ["MapInPlace"]);
        assert_eq!(with_kernels(|| shared.clone() - shared.clone()).1, ["Map"]);
    }
    check::<Convkit<Flex>>();
    check::<Convkit<NdArray>>();
}

#[test]
fn nan_and_infinity_give_what_they_do_on_flex() {
    fn run<B: Backend>(function: Function<B>) -> Vec<String> {
        let odd = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, 0.5];
        let cycle =
            |step| (0..SHAPE.iter().product()).map(|at: usize| odd[at / step % 5]).collect();
        let [x, y] = [1, 5].map(|step| {
            // Permuted, so that our kernels take it.
            tensor(&TensorData::new(cycle(step), [18, 2, 5, 7]), DType::F32).swap_dims(0, 1)
        });
        function(x, y)
            .into_data()
            .iter::<f32>()
            .map(|value| format!("{:.3}", value + 0.0))
            .collect()
    }
    for ((name, ours), (_, theirs)) in
        functions::<Convkit<Flex>>().into_iter().zip(functions::<Flex>())
    {
        assert!(run(ours) == run(theirs), "{name}");
    }
}

#[test]
fn what_the_kernels_do_not_take_behaves_as_in_burn() {
    fn outcomes<B: Backend>() -> Vec<Result<TensorData, String>> {
        let functions: [Function<B>; 6] = [
            |x, y| x.flip([1]) + y,
            |x, y| x.slice(s![0, 0]) * y.slice(s![0, 0]),
            |x, y| x.swap_dims(0, 1) + y.cast(DType::F64).swap_dims(0, 1),
            |x, _| x.swap_dims(0, 1).clamp(1.0, 0.0),
            |x, _| x.swap_dims(0, 1).clamp_min(f32::NAN),
            |x, _| x.abs().swap_dims(0, 1).powf_scalar(2.5),
        ];
        let run = |function: Function<B>| function(random(SHAPE, 1), random(SHAPE, 2)).into_data();
        functions.map(|function| outcome(|| run(function))).into()
    }
    let (got, kernels) = with_kernels(outcomes::<Convkit<Flex>>);
    assert_eq!(got, outcomes::<Flex>());
    assert!(kernels.is_empty(), "{kernels:?}");
}

#[test]
fn the_inner_backend_gets_dense_operands_where_it_would_copy_slowly() {
    fn run<B: Backend>() -> [TensorData; 4] {
        let x = || operand::<B>(2, DType::F32, 1);
        let mask = || random::<B, 4>(SHAPE, 2).greater_elem(0);
        let norm = burn::nn::LayerNormConfig::new(7).init(&Default::default());
        let joined = Tensor::cat(vec![x(), x()], 1);
        [joined, x().mask_fill(mask(), 2), x().mask_where(mask(), x()), norm.forward(x())]
            .map(Tensor::into_data)
    }
    let (got, kernels) = with_kernels(run::<Convkit<Flex>>);
    assert_eq!(got, run::<Flex>());
    assert_eq!(kernels, ["Copy"; 6]);
}

#[test]
fn a_linear_layer_adds_its_bias_with_our_kernel() {
    fn run<B: Backend>() -> [TensorData; 1] {
        let x = operand::<B>(1, DType::F32, 1);
        [module::linear(x, random([7, 3], 2), Some(random([3], 3))).into_data()]
    }
    let (got, kernels) = with_kernels(run::<Convkit<Flex>>);
    assert_close(&got, &run::<Flex>(), 1e-6, "linear");
    assert_eq!(kernels, ["Copy", "MapInPlace"]);
}
