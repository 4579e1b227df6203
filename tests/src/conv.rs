//! Dense convolution cases, with or without a residual and an activation.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn_convkit::generic::{self, ConvGradients};
use burn_convkit::ops::{self, ConvOptions, ConvTransposeOptions, PaddingMode, Then};
use burn_convkit::{Activation, Algorithm, ConvkitBackend};

use crate::case::Case;
use crate::report::Report;
use crate::results::{Results, TOLERANCE, Tracked};

const F4_TOLERANCE: f64 = 1e-4;

/// A function of `ops` that takes an input, a weight, a bias and options.
type Function<B, const D: usize, Options> =
    fn(Tracked<B, D>, Tracked<B, D>, Option<Tracked<B, 1>>, Options) -> Tracked<B, D>;

/// One algorithm to ask for.
struct Variant<const N: usize> {
    asked: Algorithm,
    options: ConvOptions<N>,
    /// That of the algorithm which then runs.
    tolerance: f64,
}

/// Runs a case once for each algorithm that applies.
pub(crate) fn run<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
    function: Function<B, D, ConvOptions<N>>,
    name: &str,
    report: &mut Report,
) {
    let (activation, variants) = match (case.activation(), variants::<B, N>(case)) {
        (Ok(activation), Ok(variants)) => (activation, variants),
        (Err(error), _) | (_, Err(error)) => return report.record(name, || Err(error)),
    };
    let is_fused = activation != Activation::Identity || case.has("residual");
    for Variant { asked, options, tolerance } in variants {
        if generic && asked == Algorithm::Auto {
            continue;
        }
        let results = || match (is_fused, generic) {
            (true, _) => fused(case, generic, options, activation),
            (false, true) => explicit(
                case,
                |x, w, b| generic::conv(x, w, b, options),
                |x, w, g| generic::conv_backward(x, w, g, options),
            ),
            (false, false) => Results::tracked(case, |x, w, b, _| function(x, w, b, options)),
        };
        report.record(&format!("{name} ({asked:?})"), || results()?.check(case, tolerance));
    }
}

fn padding_mode<B: Backend>(case: &Case<B>) -> Result<PaddingMode> {
    Ok(match case.option::<Option<String>>("padding_mode")?.as_deref() {
        None | Some("zeros") => PaddingMode::Zeros,
        Some("reflect") => PaddingMode::Reflect,
        Some("replicate") => PaddingMode::Replicate,
        Some("circular") => PaddingMode::Circular,
        Some(other) => bail!("unknown padding mode {other:?}"),
    })
}

fn variants<B: ConvkitBackend, const N: usize>(case: &Case<B>) -> Result<Vec<Variant<N>>> {
    let kernel = case.per_axis::<usize, N>("kernel")?;
    let stride = case.per_axis("stride")?;
    let dilation = case.per_axis("dilation")?;
    let options = ConvOptions::new()
        .with_stride(stride)
        .with_dilation(dilation)
        .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
        .with_padding_mode(padding_mode(case)?)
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
    let variant = |asked| {
        let options = options.with_algorithm(asked);
        let runs = options.algorithm_for::<B>(input, weight)?;
        let is_accurate = matches!(runs, Algorithm::Gemm | Algorithm::WinogradF2);
        let tolerance = if is_accurate { TOLERANCE } else { F4_TOLERANCE };
        Ok(Variant { asked, options, tolerance })
    };
    algorithms.into_iter().map(variant).collect()
}

fn fused<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
    options: ConvOptions<N>,
    activation: Activation,
) -> Result<Results<B, D>> {
    let function = if generic { generic::conv_fused } else { ops::conv_fused };
    Results::tracked(case, |x, w, b, residual| {
        let then = residual.map_or_else(Then::new, |residual| Then::new().add(residual));
        function(x, w, b, options, then.activate(activation))
    })
}

pub(crate) fn run_transposed<B: ConvkitBackend, const D: usize, const N: usize>(
    case: &Case<B>,
    generic: bool,
    function: Function<B, D, ConvTransposeOptions<N>>,
) -> Result<()> {
    let options = ConvTransposeOptions::new()
        .with_stride(case.per_axis("stride")?)
        .with_dilation(case.per_axis("dilation")?)
        .with_padding(case.per_axis::<(usize, usize), N>("padding")?)
        .with_padding_out(case.per_axis("output_padding")?)
        .with_groups(case.option("groups")?);
    let results = match generic {
        true => explicit(
            case,
            |x, w, b| generic::conv_transpose(x, w, b, options),
            |x, w, g| generic::conv_transpose_backward(x, w, g, options),
        ),
        false => Results::tracked(case, |x, w, b, _| function(x, w, b, options)),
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
    let output = forward(input.clone(), weight.clone(), case.optional("bias")?);
    let grads = backward(input, weight, case.given("grad_output")?);
    Ok(Results {
        output,
        input_grad: Some(grads.input),
        weight_grad: Some(grads.weight),
        bias_grad: Some(grads.bias),
        residual_grad: None,
    })
}
