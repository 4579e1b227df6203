//! What the last kernel of a convolution does to each sum while that is in a register.

use std::mem::{Discriminant, discriminant};

use convkit_geometry::Activation;
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, activation_arg};
use crate::affine::{AFFINE_LEN, Affine, affine_of};
use crate::gpu::Buffer;

/// Where sums go, and what happens to them on the way. All its buffers but `norm` have one type.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    /// `[.., channels, positions]`.
    pub output: &'a Buffer,
    pub positions: usize,
    pub bias: Option<&'a Buffer>,
    /// An [`Affine`](crate::affine::Affine) for each channel.
    pub norm: Option<&'a Buffer>,
    /// As long as the output.
    pub residual: Option<&'a Buffer>,
    /// As long as the output. It gets what the activation is applied to.
    pub argument: Option<&'a Buffer>,
    pub activation: Activation,
}

/// All that a shader depends on in a [`Destination`].
#[derive(PartialEq)]
pub(crate) struct ShaderKey {
    element: StorageType,
    has_buffers: [bool; 4],
    activation: Discriminant<Activation>,
}

impl<'a> Destination<'a> {
    /// Takes the sums as they are.
    pub(crate) fn plain(output: &'a Buffer) -> Self {
        Self {
            output,
            positions: 1,
            bias: None,
            norm: None,
            residual: None,
            argument: None,
            activation: Activation::Identity,
        }
    }

    pub(crate) fn shader_key(self) -> ShaderKey {
        ShaderKey {
            element: self.output.element(),
            has_buffers: [self.bias, self.norm, self.residual, self.argument]
                .map(|buffer| buffer.is_some()),
            activation: discriminant(&self.activation),
        }
    }

    pub(crate) fn epilogue_arg<A: Float, O: Float, R: Runtime>(self) -> EpilogueLaunch<A, O, R> {
        EpilogueLaunch::new(
            self.bias.map(Buffer::arg).into(),
            self.norm.map(Buffer::arg).into(),
            self.positions as u32,
            self.residual.map(Buffer::arg).into(),
            activation_arg(self.activation),
        )
    }

    pub(crate) fn results_arg<O: Float, R: Runtime>(self) -> ResultsLaunch<O, R> {
        ResultsLaunch::new(self.output.arg(), self.argument.map(Buffer::arg).into())
    }
}

/// What a kernel reads of a [`Destination`].
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Epilogue<A: Float, O: Float> {
    pub bias: ComptimeOption<Array<O>>,
    norm: ComptimeOption<Array<A>>,
    pub positions: u32,
    residual: ComptimeOption<Array<O>>,
    activation: CubeActivation,
}

/// What it writes. These are apart because the residual is often the convolution's input too, and
/// WebGPU lets a buffer be bound twice only for reading.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Results<O: Float> {
    pub output: Array<O>,
    argument: ComptimeOption<Array<O>>,
}

/// The bias of a channel, which may be counted across batch items; zero without one.
#[cube]
pub(crate) fn bias_of<E: Float, A: Float>(bias: &ComptimeOption<Array<E>>, channel: u32) -> A {
    #[comptime]
    match bias {
        ComptimeOption::Some(bias) => A::cast_from(bias[channel as usize % bias.len()]),
        ComptimeOption::None => A::from_int(0),
    }
}

/// What an epilogue does to all the sums of one channel.
#[derive(CubeType)]
pub(crate) struct Channel<A: Float> {
    bias: A,
    /// It is not read without a norm.
    affine: Affine<A>,
}

#[cube]
impl<A: Float> Channel<A> {
    /// The `channel` may be counted across batch items.
    pub(crate) fn new<O: Float>(epilogue: &Epilogue<A, O>, channel: u32) -> Channel<A> {
        let bias = bias_of::<O, A>(&epilogue.bias, channel);
        Channel::<A> { bias, affine: norm_of::<A>(&epilogue.norm, channel) }
    }
}

#[cube]
fn norm_of<A: Float>(norm: &ComptimeOption<Array<A>>, channel: u32) -> Affine<A> {
    #[comptime]
    match norm {
        ComptimeOption::Some(table) => {
            affine_of::<A>(table, channel % (table.len() / AFFINE_LEN) as u32)
        }
        ComptimeOption::None => Affine::<A> {
            mean: A::from_int(0),
            factor: A::from_int(1),
            gamma: A::from_int(1),
            beta: A::from_int(0),
        },
    }
}

/// As [`finish_in`], for a caller that has loaded only the `bias`.
#[cube]
pub(crate) fn finish<A: Float, O: Float>(
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    at: usize,
    sum: A,
    bias: A,
) {
    let affine = norm_of::<A>(&epilogue.norm, at as u32 / epilogue.positions);
    finish_in::<A, O>(epilogue, results, at, sum, &Channel::<A> { bias, affine });
}

/// Stores `activation(norm(sum + bias) + residual)`. The caller loads the `channel`, once for many sums.
#[cube]
pub(crate) fn finish_in<A: Float, O: Float>(
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    at: usize,
    sum: A,
    channel: &Channel<A>,
) {
    let mut value = sum + channel.bias;
    #[comptime]
    if let ComptimeOption::Some(_) = &epilogue.norm {
        let affine = &channel.affine;
        value = fma((value - affine.mean) * affine.factor, affine.gamma, affine.beta);
    }
    #[comptime]
    if let ComptimeOption::Some(residual) = &epilogue.residual {
        value += A::cast_from(residual[at]);
    }
    #[comptime]
    if let ComptimeOption::Some(argument) = &mut results.argument {
        argument[at] = O::cast_from(value);
    }
    results.output[at] = O::cast_from(activate::<A>(value, &epilogue.activation));
}
