//! Normalisation cases. Their `weight` is gamma, and their `bias` is beta.

use anyhow::{Result, bail};
use burn_convkit::ops::{self, NormOptions};
use burn_convkit::{ConvkitBackend, generic};
use convkit_harness::backward_from;

use crate::case::Case;
use crate::results::{TOLERANCE, leaf};

pub(crate) fn run<B: ConvkitBackend>(case: &Case<B>, generic: bool) -> Result<()> {
    match case.shape("input")?.len() {
        2 => with_rank::<B, 2>(case, generic),
        3 => with_rank::<B, 3>(case, generic),
        4 => with_rank::<B, 4>(case, generic),
        5 => with_rank::<B, 5>(case, generic),
        rank => bail!("the input has {rank} axes"),
    }
}

fn with_rank<B: ConvkitBackend, const D: usize>(case: &Case<B>, generic: bool) -> Result<()> {
    let options = NormOptions::new()
        .with_epsilon(case.option("epsilon")?)
        .with_activation(case.activation()?);
    let input = leaf(case.given::<D>("input")?);
    let gamma = leaf(case.given("weight")?);
    let beta = leaf(case.given("bias")?);
    let (x, g, b) = (input.clone(), gamma.clone(), beta.clone());
    let output = match (case.op(), generic) {
        ("batch_norm", false) => ops::batch_norm(x, g, b, options).0,
        ("batch_norm", true) => generic::batch_norm(x, g, b, options).0,
        ("channel_norm", false) => ops::channel_norm(x, g, b, options),
        ("channel_norm", true) => generic::channel_norm(x, g, b, options),
        ("instance_norm", false) => ops::instance_norm(x, g, b, options),
        ("instance_norm", true) => generic::instance_norm(x, g, b, options),
        (_, false) => ops::group_norm(x, g, b, case.option("groups")?, options),
        (_, true) => generic::group_norm(x, g, b, case.option("groups")?, options),
    };
    let grads = backward_from(output.clone(), case.given("grad_output")?);
    case.expect("output", Some(output.inner()), TOLERANCE)?;
    case.expect("grad_input", input.grad(&grads), TOLERANCE)?;
    case.expect("grad_weight", gamma.grad(&grads), TOLERANCE)?;
    case.expect("grad_bias", beta.grad(&grads), TOLERANCE)
}
