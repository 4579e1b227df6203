//! Fused convolutions to check, and what the separate operations give for them.

use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::{DType, activation};
use burn_convkit::ops::{self, ConvOptions, ConvTransposeOptions, Then};
use burn_convkit::{Activation, Algorithm, ConvkitBackend, generic};
use convkit_geometry::activation::Function;
use convkit_geometry::operator::Named;
use convkit_harness::backward_from;
use convkit_reference::{Rng, random_values, relative_error};

use crate::support::{tensor, values};

/// With a slope that is not positive, the output does not tell on which side the argument was.
pub const ACTIVATIONS: [Activation; 6] = [
    Activation::Identity,
    Activation::Relu,
    Activation::LeakyRelu(0.25),
    Activation::LeakyRelu(0.0),
    Activation::LeakyRelu(-0.5),
    Activation::Silu,
];

/// A convolution on 1 to 3 axes, padded by 1.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    pub input: &'static [usize],
    pub weight: &'static [usize],
    pub stride: usize,
    pub groups: usize,
    pub algorithm: Algorithm,
    pub transposed: bool,
}

impl Layer {
    pub const fn new(input: &'static [usize], weight: &'static [usize]) -> Self {
        Self { input, weight, stride: 1, groups: 1, algorithm: Algorithm::Gemm, transposed: false }
    }

    pub const fn transposed(input: &'static [usize], weight: &'static [usize]) -> Self {
        Self { stride: 2, transposed: true, ..Self::new(input, weight) }
    }

    fn axes(&self) -> usize {
        self.weight.len() - 2
    }

    fn output(&self) -> Vec<usize> {
        let length = |(&input, &taps): (&usize, &usize)| match self.transposed {
            true => (input - 1) * self.stride + taps - 2,
            false => (input + 2 - taps) / self.stride + 1,
        };
        let channels = if self.transposed { self.weight[1] * self.groups } else { self.weight[0] };
        let lengths = self.input[2..].iter().zip(&self.weight[2..]).map(length);
        [self.input[0], channels].into_iter().chain(lengths).collect()
    }

    fn options<const N: usize>(&self) -> ConvOptions<N> {
        ConvOptions::new()
            .with_stride([self.stride; N])
            .with_padding([1; N])
            .with_groups(self.groups)
            .with_algorithm(self.algorithm)
    }

    fn transpose_options<const N: usize>(&self) -> ConvTransposeOptions<N> {
        ConvTransposeOptions::new()
            .with_stride([self.stride; N])
            .with_padding([1; N])
            .with_groups(self.groups)
    }
}

/// Flat tensors, so that one type serves every rank.
type Leaves<B> = Named<Tensor<B, 1>>;
/// One way to compute a problem's flat output.
pub type Forward<B> = fn(&Problem, &Leaves<B>) -> Tensor<B, 1>;

/// A layer with its activation, its inputs and its output's gradient.
#[derive(Clone)]
pub struct Problem {
    layer: Layer,
    activation: Activation,
    dtype: DType,
    inputs: Named<Vec<f64>>,
    grad: Vec<f64>,
}

impl Problem {
    /// `addends` names which of `bias` and `residual` it has. `dtype` holds its values exactly.
    pub fn new(layer: Layer, addends: &[&str], activation: Activation, dtype: DType) -> Self {
        let mut rng = Rng::with_seed(5);
        let mut draw = |shape: &[usize]| -> Vec<f64> {
            let values = random_values(&mut rng, shape.iter().product());
            TensorData::new(values, shape.to_vec()).convert_dtype(dtype).iter().collect()
        };
        let output = layer.output();
        let optional = [("bias", &output[1..2]), ("residual", &output)];
        let inputs = [("input", layer.input), ("weight", layer.weight)]
            .into_iter()
            .chain(optional.into_iter().filter(|(name, _)| addends.contains(name)))
            .map(|(name, shape)| (name, draw(shape)))
            .collect();
        let grad = draw(&output);
        let linear = Self { layer, activation: Activation::Identity, dtype, inputs, grad };

        // At a kink, rounding decides which slope applies.
        let arguments = values(unfused(&linear, &linear.leaves(DType::F64)));
        let away_from_kinks = |(&grad, x): (&f64, f64)| if x.abs() < 1e-3 { 0.0 } else { grad };
        let grad = linear.grad.iter().zip(arguments).map(away_from_kinks).collect();
        Self { activation, grad, ..linear }
    }

    /// Compares the output and every input's gradient with those of the separate operations in f64.
    #[track_caller]
    pub fn assert_solved_by<B: Backend>(&self, forward: Forward<Autodiff<B>>, tolerance: f64) {
        let got = self.train(forward, self.dtype);
        let Self { layer, activation, .. } = self;
        for (name, want) in self.train::<Flex>(unfused, DType::F64) {
            let error = relative_error(&got[name], &want);
            assert!(
                error <= tolerance,
                "{name} is off by {error:e} for {activation:?} of {layer:?}"
            );
        }
    }

    /// The output, and each input's gradient under that input's name.
    fn train<B: Backend>(&self, forward: Forward<Autodiff<B>>, dtype: DType) -> Named<Vec<f64>> {
        let leaves = self.leaves::<B>(dtype);
        let output = forward(self, &leaves);
        let grads = backward_from(output.clone(), flat(&self.grad, dtype));
        let input_grads = leaves.map(|name, leaf| leaf.grad(&grads).expect(name));
        let results: Named<_> =
            [("output", output.inner())].into_iter().chain(input_grads).collect();
        assert!(results.values().all(|result| result.dtype() == dtype));
        results.map(|_, result| values(result))
    }

    fn leaves<B: Backend>(&self, dtype: DType) -> Leaves<Autodiff<B>> {
        self.inputs.as_ref().map(|_, values| flat(values, dtype).require_grad())
    }

    /// The input, the weight and any bias, with `D` axes.
    fn operands<B: Backend, const D: usize>(
        &self,
        leaves: &Leaves<B>,
    ) -> (Tensor<B, D>, Tensor<B, D>, Option<Tensor<B, 1>>) {
        let input = shaped(&leaves["input"], self.layer.input);
        let weight = shaped(&leaves["weight"], self.layer.weight);
        (input, weight, leaves.get("bias").cloned())
    }

    fn then<B: Backend, const D: usize>(&self, leaves: &Leaves<B>) -> Then<B, D> {
        let added = match leaves.get("residual") {
            Some(residual) => Then::new().add(shaped(residual, &self.layer.output())),
            None => Then::new(),
        };
        added.activate(self.activation)
    }

    fn flattened<B: Backend, const D: usize>(&self, output: Tensor<B, D>) -> Tensor<B, 1> {
        assert_eq!(output.dims()[..], self.layer.output());
        output.flatten(0, D - 1)
    }
}

fn flat<B: Backend>(values: &[f64], dtype: DType) -> Tensor<B, 1> {
    tensor(values.into(), [values.len()], dtype)
}

fn shaped<B: Backend, const D: usize>(flat: &Tensor<B, 1>, shape: &[usize]) -> Tensor<B, D> {
    flat.clone().reshape(<[usize; D]>::try_from(shape).unwrap())
}

/// Through `ops::conv_fused` or its transpose.
pub fn fused<B: ConvkitBackend>(problem: &Problem, leaves: &Leaves<B>) -> Tensor<B, 1> {
    fn on_axes<B: ConvkitBackend, const D: usize, const N: usize>(
        problem: &Problem,
        leaves: &Leaves<B>,
    ) -> Tensor<B, 1> {
        let (x, w, b) = problem.operands::<B, D>(leaves);
        let layer = problem.layer;
        let then = problem.then(leaves);
        problem.flattened(match layer.transposed {
            true => ops::conv_transpose_fused(x, w, b, layer.transpose_options::<N>(), then),
            false => ops::conv_fused(x, w, b, layer.options::<N>(), then),
        })
    }
    let by_axes = [on_axes::<B, 3, 1>, on_axes::<B, 4, 2>, on_axes::<B, 5, 3>];
    by_axes[problem.layer.axes() - 1](problem, leaves)
}

/// Through `generic::conv_fused` or its transpose.
pub fn generic_fused<B: Backend>(problem: &Problem, leaves: &Leaves<B>) -> Tensor<B, 1> {
    fn on_axes<B: Backend, const D: usize, const N: usize>(
        problem: &Problem,
        leaves: &Leaves<B>,
    ) -> Tensor<B, 1> {
        let (x, w, b) = problem.operands::<B, D>(leaves);
        let layer = problem.layer;
        let then = problem.then(leaves);
        problem.flattened(match layer.transposed {
            true => generic::conv_transpose_fused(x, w, b, layer.transpose_options::<N>(), then),
            false => generic::conv_fused(x, w, b, layer.options::<N>(), then),
        })
    }
    let by_axes = [on_axes::<B, 3, 1>, on_axes::<B, 4, 2>, on_axes::<B, 5, 3>];
    by_axes[problem.layer.axes() - 1](problem, leaves)
}

type Exact = Autodiff<Flex>;

/// A plain convolution, and then Burn's own sum and activation.
fn unfused(problem: &Problem, leaves: &Leaves<Exact>) -> Tensor<Exact, 1> {
    let convolved = convolved(problem, leaves);
    let argument = match leaves.get("residual") {
        Some(residual) => convolved + residual.clone(),
        None => convolved,
    };
    burns_activation(problem.activation, argument)
}

fn convolved(problem: &Problem, leaves: &Leaves<Exact>) -> Tensor<Exact, 1> {
    let layer = problem.layer;
    macro_rules! call {
        ($rank:literal, $function:ident, $options:expr) => {{
            let (x, w, b) = problem.operands::<Exact, $rank>(leaves);
            problem.flattened(ops::$function(x, w, b, $options))
        }};
    }
    match (layer.axes(), layer.transposed) {
        (1, false) => call!(3, conv1d, layer.options()),
        (2, false) => call!(4, conv2d, layer.options()),
        (_, false) => call!(5, conv3d, layer.options()),
        (1, true) => call!(3, conv_transpose1d, layer.transpose_options()),
        (2, true) => call!(4, conv_transpose2d, layer.transpose_options()),
        (_, true) => call!(5, conv_transpose3d, layer.transpose_options()),
    }
}

pub fn burns_activation<B: Backend, const D: usize>(
    activation: Activation,
    argument: Tensor<B, D>,
) -> Tensor<B, D> {
    let (function, slope) = Function::and_slope(activation);
    match function {
        Function::Identity => argument,
        Function::Relu => activation::relu(argument),
        Function::LeakyRelu => activation::leaky_relu(argument, slope),
        Function::Silu => activation::silu(argument),
        Function::Relu6 => argument.clamp(0.0, 6.0),
        Function::Gelu => activation::gelu(argument),
        Function::HardSwish => activation::hard_swish(argument),
        Function::Sigmoid => activation::sigmoid(argument),
        Function::Tanh => activation::tanh(argument),
    }
}
