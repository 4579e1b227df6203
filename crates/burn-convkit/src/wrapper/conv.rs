//! The six convolutions and their gradients, and `unfold4d`.

use burn::tensor::ops::{ConvOptions, ConvTransposeOptions, FloatTensor, UnfoldOptions};
use burn::tensor::{Element, TensorMetadata};
use convkit_cpu::{Context, kept_weight};
use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::columns::{ColumnsRequest, Unfold};
use convkit_geometry::conv::{Conv, ConvInputs, ConvRequest, ConvWeightGrad, Epilogue};
use convkit_geometry::operator::{Input, InputAndGrad, Spec, Wanted};
use convkit_geometry::row::{Row, RowGeometry, RowGrad, RowGradInputs, RowInputs, RowRequest};
use convkit_geometry::{Activation, Op};

use super::algorithms::Algorithms;
use super::inner::{Inner, StridedTensor};
use super::layout::computed_in;
use super::operators::{run, run_by};
use super::windows::windows;
use crate::backend::cpu::timed;
use crate::backend::host::{self, context_for};
use crate::operands::Tensors;

/// Burn's options, in either direction.
pub(super) trait Options {
    fn request(&self) -> ConvRequest;
}

impl<const N: usize> Options for ConvOptions<N> {
    fn request(&self) -> ConvRequest {
        let windows = windows(self.stride, self.padding, self.dilation);
        ConvRequest { operator: "conv", windows, groups: self.groups, output_padding: None }
    }
}

impl<const N: usize> Options for ConvTransposeOptions<N> {
    fn request(&self) -> ConvRequest {
        let windows = windows(self.stride, self.padding, self.dilation);
        let output_padding = Some(self.padding_out.to_vec());
        ConvRequest { operator: "conv_transpose", windows, groups: self.groups, output_padding }
    }
}

/// The operator that computes one of Burn's layers.
enum Layer {
    Dense(Conv),
    /// A depthwise convolution of a sequence is a row convolution, whose kernels are faster.
    Rows(RowGeometry),
}

impl Layer {
    fn new<A: Algorithms>(
        options: &impl Options,
        input: &[usize],
        weight: &[usize],
    ) -> Option<Self> {
        let request = options.request();
        let geometry = request.geometry(input, weight, None).ok()?;
        let transposed = request.output_padding.is_some();
        if transposed || !geometry.is_depthwise_1d() {
            return Some(Self::Dense(Conv::plain(
                (A::CHOICES.fastest_conv)(&geometry),
                transposed,
            )));
        }
        let [_, _, time] = geometry.axes();
        let rows = RowRequest {
            stride: time.stride,
            dilation: time.dilation,
            padding: (time.pad_before, time.pad_before),
            channels_first: true,
            activation: Activation::Identity,
            lengths: None,
        };
        rows.geometry(input, weight.try_into().ok()?, None).ok().map(Self::Rows)
    }
}

pub(super) fn forward<B: Inner, A: Algorithms>(
    input: &FloatTensor<B>,
    weight: &FloatTensor<B>,
    bias: Option<&FloatTensor<B>>,
    options: &impl Options,
) -> Option<FloatTensor<B>> {
    match Layer::new::<A>(options, &input.shape(), &weight.shape())? {
        Layer::Dense(conv) => {
            let conv =
                Conv { epilogue: Epilogue { bias: bias.is_some(), ..conv.epilogue }, ..conv };
            let inputs = ConvInputs { bias, ..ConvInputs::plain(input, weight) };
            let compute = |op: &Op, inputs| {
                let kept =
                    computed_in!(weight.dtype(), |T| by_kept::<B, T>(&conv, weight, &inputs));
                kept.unwrap_or_else(|| B::convkit_run(op, inputs))
            };
            Some(run_by::<B, _>(conv, inputs, compute)?.output)
        }
        Layer::Rows(geometry) => {
            let row = Row { geometry, bias: bias.is_some() };
            Some(run::<B, _>(row, RowInputs { input, weight, bias })?.output)
        }
    }
}

/// The outputs by a packed copy of `weight`, if this call repeats its last one.
fn by_kept<B: Inner, T: convkit_cpu::Element + Element>(
    conv: &Conv,
    weight: &FloatTensor<B>,
    inputs: &Tensors<B>,
) -> Option<Tensors<B>> {
    let context = Context { keeps_weights: true, ..context_for::<B>(inputs) };
    let kept = kept_weight::<T>(weight.weight_memory()?, conv, &context)?;
    let op = Op::from(*conv);
    Some(timed("PackedConv", || {
        host::run_by::<B, T>(&op, inputs.clone(), |values| {
            kept.get_or_init(|| T::plan(&op, &context).pack(values.clone())).run_stored(values)
        })
    }))
}

/// The gradient of an input of this `shape`.
pub(super) fn input_grad<B: Inner, A: Algorithms>(
    shape: &[usize],
    weight: &FloatTensor<B>,
    grad: &FloatTensor<B>,
    options: &impl Options,
) -> Option<FloatTensor<B>> {
    match Layer::new::<A>(options, shape, &weight.shape())? {
        Layer::Dense(conv) => {
            let adjoint = Conv::plain(conv.geometry, !conv.transposed);
            Some(run::<B, _>(adjoint, ConvInputs::plain(grad, weight))?.output)
        }
        Layer::Rows(geometry) => {
            let wanted = Wanted { input: true, parameters: false };
            let inputs = RowGradInputs { grad, weight, input: None, bias: None };
            run::<B, _>(RowGrad { geometry, bias: false, wanted }, inputs)?.input
        }
    }
}

/// As [`input_grad`]. Burn does not pass a transposed layer's input, but its shape follows from the rest.
pub(super) fn transposed_input_grad<B: Inner, A: Algorithms, const N: usize>(
    weight: &FloatTensor<B>,
    grad: &FloatTensor<B>,
    options: &ConvTransposeOptions<N>,
) -> Option<FloatTensor<B>> {
    let kernel = weight.shape();
    let mut shape = grad.shape();
    shape[1] = kernel[0];
    for axis in 0..N {
        let reach = kernel[2 + axis].checked_sub(1)? * options.dilation[axis] + 1;
        let uncropped = shape[2 + axis] + 2 * options.padding[axis];
        let last_start = uncropped.checked_sub(reach + options.padding_out[axis])?;
        shape[2 + axis] = last_start.checked_div(options.stride[axis])? + 1;
    }
    input_grad::<B, A>(&shape, weight, grad, options)
}

pub(super) fn weight_grad<B: Inner, A: Algorithms>(
    input: &FloatTensor<B>,
    weight: &FloatTensor<B>,
    grad: &FloatTensor<B>,
    options: &impl Options,
) -> Option<FloatTensor<B>> {
    match Layer::new::<A>(options, &input.shape(), &weight.shape())? {
        Layer::Dense(Conv { geometry, transposed, .. }) => {
            // A transposed layer's input and output have swapped roles.
            let (input, grad) = if transposed { (grad, input) } else { (input, grad) };
            Some(run::<B, _>(ConvWeightGrad { geometry }, InputAndGrad { input, grad })?.output)
        }
        Layer::Rows(geometry) => {
            let wanted = Wanted { input: false, parameters: true };
            let inputs = RowGradInputs { grad, weight, input: Some(input), bias: None };
            run::<B, _>(RowGrad { geometry, bias: false, wanted }, inputs)?.weight
        }
    }
}

pub(super) fn bias_grad<B: Inner>(grad: &FloatTensor<B>) -> Option<FloatTensor<B>> {
    let input = Spec::channels_first(grad.shape().to_vec(), grad.rank() - 2);
    Some(run::<B, _>(ChannelSum { input }, Input { input: grad })?.output)
}

/// Only for inference: `Autodiff` unfolds by views or by a convolution, and never calls this.
pub(super) fn unfold<B: Inner>(
    input: &FloatTensor<B>,
    kernel: [usize; 2],
    options: &UnfoldOptions,
) -> Option<FloatTensor<B>> {
    let windows = windows(options.stride, options.padding, options.dilation);
    let geometry =
        ColumnsRequest { kernel: kernel.to_vec(), windows }.unfold(&input.shape()).ok()?;
    Some(run::<B, _>(Unfold { geometry }, Input { input })?.output)
}
