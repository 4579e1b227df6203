//! What a row convolution does to each sum before it is stored.

use convkit_geometry::Activation;
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg, chain};
use crate::gpu::Buffer;

#[derive(Clone, Copy)]
pub(super) struct Ending<'a> {
    pub bias: Option<&'a Buffer>,
    pub activation: Activation,
    /// Of the output. With it, the result is the gradient of the activation's argument.
    pub grad: Option<&'a Buffer>,
}

impl Ending<'_> {
    /// Takes the sums as they are.
    pub(super) const PLAIN: Self =
        Self { bias: None, activation: Activation::Identity, grad: None };

    pub(super) fn arg<E: Float, R: Runtime>(self) -> CubeEndingLaunch<E, R> {
        CubeEndingLaunch::new(
            self.bias.map(Buffer::arg).into(),
            activation_arg(self.activation),
            self.grad.map(Buffer::arg).into(),
        )
    }
}

/// An [`Ending`] in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(super) struct CubeEnding<E: Float> {
    bias: ComptimeOption<Array<E>>,
    activation: CubeActivation,
    grad: ComptimeOption<Array<E>>,
}

/// The result `at` a step. Past its item's end, where it does not count, that is zero.
#[cube]
pub(super) fn ended<E: Float, A: Float>(
    ending: &CubeEnding<E>,
    sum: A,
    channel: u32,
    at: u32,
    counts: bool,
) -> A {
    let mut argument = sum;
    #[comptime]
    if let ComptimeOption::Some(bias) = &ending.bias {
        argument += A::cast_from(bias[channel as usize]);
    }
    #[comptime]
    let value = match &ending.grad {
        ComptimeOption::Some(grad) => {
            chain::<A>(argument, A::cast_from(grad[at as usize]), &ending.activation)
        }
        ComptimeOption::None => activate::<A>(argument, &ending.activation),
    };
    select(counts, value, A::from_int(0))
}
