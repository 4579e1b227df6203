//! Dense convolution cases.

use anyhow::Result;
use burn::prelude::*;
use burn_convkit::generic::{self, ConvGradients};
use burn_convkit::ops::{self, ConvOptions, ConvTransposeOptions};
use burn_convkit::{Algorithm, ConvkitBackend};

use crate::Report;
use crate::case::Case;
use crate::results::{Results, TOLERANCE, Tracked};

const F4_TOLERANCE: f64 = 1e-4;

type Function<B, const D: usize, const N: usize> =
    fn(Tracked<B, D>, Tracked<B, D>, Option<Tracked<B, 1>>, ConvOptions<N>) -> Tracked<B, D>;

/// Runs a case once for each algorithm that applies.
pub(crate) fn run<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
    function: Function<B, D, N>,
    name: &str,
    report: &mut Report,
) {
    let variants = match variants::<B, N>(case) {
        Ok(variants) => variants,
        Err(error) => return report.record(name, || Err(error)),
    };
    for (algorithm, options, runs) in
        variants.into_iter().filter(|(algorithm, ..)| !generic || *algorithm != Algorithm::Auto)
    {
        report.record(&format!("{name} ({algorithm:?})"), || {
            let results = match generic {
                true => explicit(
                    case,
                    |x, w, b| generic::conv(x, w, b, options),
                    |x, w, g| generic::conv_backward(x, w, g, options),
                ),
                false => Results::tracked(case, |x, w, b| function(x, w, b, options)),
            };
            results?.check(
                case,
                if matches!(runs, Algorithm::Gemm | Algorithm::WinogradF2) {
                    TOLERANCE
                } else {
                    F4_TOLERANCE
                },
            )
        });
    }
}

/// Each algorithm to ask for, its options, and the algorithm that then runs.
fn variants<B: ConvkitBackend, const N: usize>(
    case: &Case<B>,
) -> Result<Vec<(Algorithm, ConvOptions<N>, Algorithm)>> {
    let [kernel, stride, dilation]: [[usize; N]; 3] =
        [case.per_axis("kernel")?, case.per_axis("stride")?, case.per_axis("dilation")?];
    let options = ConvOptions::new()
        .with_stride(stride)
        .with_dilation(dilation)
        .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
        .with_groups(case.option("groups")?);
    // Decided here, so that a wrong refusal fails rather than skips.
    let suits = |axis: usize| {
        stride[axis] == 1 && (kernel[axis] == 1 || (kernel[axis], dilation[axis]) == (3, 1))
    };
    let mut algorithms = vec![Algorithm::Auto, Algorithm::Gemm];
    if (0..N).all(suits) && kernel.contains(&3) {
        algorithms.extend([
            Algorithm::WinogradF2,
            Algorithm::WinogradF4,
            Algorithm::WinogradTiles([2, 4, 2]),
        ]);
    }
    let input = case.shape("input")?;
    let weight = case.shape("weight")?;
    let variant = |algorithm| {
        let options = options.with_algorithm(algorithm);
        Ok((algorithm, options, options.algorithm_for::<B>(input, weight)?))
    };
    algorithms.into_iter().map(variant).collect()
}

pub(crate) fn conv_transpose3d<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    let options = ConvTransposeOptions::<3>::new()
        .with_stride(case.option("stride")?)
        .with_dilation(case.option("dilation")?)
        .with_padding(case.option::<[(usize, usize); 3]>("padding")?)
        .with_padding_out(case.option("output_padding")?)
        .with_groups(case.option("groups")?);
    let results = match generic {
        true => explicit(
            case,
            |x, w, b| generic::conv_transpose(x, w, b, options),
            |x, w, g| generic::conv_transpose_backward(x, w, g, options),
        ),
        false => Results::tracked(case, |x, w, b| ops::conv_transpose3d(x, w, b, options)),
    };
    results?.check(case, TOLERANCE)
}

/// Through the functions that `Autodiff` calls on a backend with no kernels.
fn explicit<B: Backend, const D: usize>(
    case: &Case<B>,
    forward: impl Fn(Tensor<B, D>, Tensor<B, D>, Option<Tensor<B, 1>>) -> Tensor<B, D>,
    backward: impl Fn(Tensor<B, D>, Tensor<B, D>, Tensor<B, D>) -> ConvGradients<B, D, D>,
) -> Result<Results<B, D>> {
    let input = case.given("input")?;
    let weight = case.given("weight")?;
    let output = forward(input.clone(), weight.clone(), case.bias()?);
    let grads = backward(input, weight, case.given("grad_output")?);
    Ok(Results {
        output,
        input_grad: Some(grads.input),
        weight_grad: Some(grads.weight),
        bias_grad: Some(grads.bias),
    })
}
