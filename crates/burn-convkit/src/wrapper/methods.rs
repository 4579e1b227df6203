//! Every method of Burn's backend traits. One that is followed by `=` tries a function of ours first.
//!
//! Even a method with a default is listed, since the inner backend may have a faster one of its own.

#![deny(clippy::missing_trait_methods)]

use std::ops::Range;

use burn::tensor::backend::{Backend, DTypeUsageSet, ExecutionError};
use burn::tensor::ops::{
    ActivationOps, AttentionModuleOptions, BoolTensor as Bools, BoolTensorOps, ConvOptions,
    ConvTransposeOptions, DeformConv2dBackward, DeformConvOptions, Device, FloatTensor as Floats,
    FloatTensorOps, GridSampleOptions, IntTensor as Ints, IntTensorOps, InterpolateOptions,
    MaxPool1dBackward, MaxPool1dWithIndices, MaxPool2dBackward, MaxPool2dWithIndices, ModuleOps,
    QTensorOps, QuantizedTensor as Quantized, TransactionOps, TransactionPrimitive,
    TransactionPrimitiveData, UnfoldOptions,
};
use burn::tensor::quantization::{QuantScheme, QuantizationParametersPrimitive};
use burn::tensor::{
    BoolDType, DType, Distribution, FloatDType, IndexingUpdateOp, IntDType, Scalar, Shape, Slice,
    TensorData, TensorMetadata, TensorPrimitive,
};
use convkit_cpu::strided::Function;
use convkit_geometry::plan::Choices;
use convkit_geometry::{Activation, Op};

use super::algorithms::Algorithms;
use super::backend::Convkit;
use super::elementwise::{arithmetic, binary, bound, clamp, power, unary, with_scalar};
use super::forward::{Rewrap, forward};
use super::inner::Inner;
use super::windows::Pool;
use super::{conv, layout, linear, max_pool, resample, sums};
use crate::backend::{ConvkitBackend, Memo};
use crate::operands::Tensors;

impl<B: Inner, A: Algorithms> ConvkitBackend for Convkit<B, A> {
    const CONVKIT_CHOICES: Choices = A::CHOICES;

    forward! {
        fn convkit_check(op: &Op, device: &Device<B>, dtype: DType) -> Result<(), String>;
        fn convkit_upload_maps(op: &Op, device: &Device<B>, dtype: DType) -> Result<(), String>;
        fn convkit_run(op: &Op, inputs: Tensors<B>) -> Tensors<B>;
        fn convkit_run_with_memo(op: &Op, inputs: Tensors<B>, memo: &Memo) -> Tensors<B>;
    }
}

impl<B: Inner, A: Algorithms> Backend for Convkit<B, A> {
    forward! {
        fn ad_enabled(device: &Device<B>) -> bool;
        fn memory_cleanup(device: &Device<B>) -> ();
        fn seed(device: &Device<B>, seed: u64) -> ();
        fn sync(device: &Device<B>) -> Result<(), ExecutionError>;
        fn supports_dtype(device: &Device<B>, dtype: DType) -> bool;
        fn dtype_usage(device: &Device<B>, dtype: DType) -> DTypeUsageSet;
        fn device_count(type_id: u16) -> usize;
    }

    fn name(device: &Device<B>) -> String {
        format!("convkit<{}>", B::name(device))
    }

    fn memory_persistent_allocations<
        Output: Send,
        Input: Send,
        Func: Fn(Input) -> Output + Send,
    >(
        device: &Device<B>,
        input: Input,
        func: Func,
    ) -> Output {
        B::memory_persistent_allocations(device, input, func)
    }

    fn staging<'a, Iter: Iterator<Item = &'a mut TensorData>>(data: Iter, device: &Device<B>) {
        B::staging(data, device);
    }
}

impl<B: Inner, A: Algorithms> TransactionOps<Self> for Convkit<B, A> {
    fn tr_execute(
        reads: TransactionPrimitive<Self>,
    ) -> impl Future<Output = Result<TransactionPrimitiveData, ExecutionError>> + Send {
        let TransactionPrimitive { read_floats, read_qfloats, read_ints, read_bools, .. } = reads;
        B::tr_execute(TransactionPrimitive::new(read_floats, read_qfloats, read_ints, read_bools))
    }
}

impl<B: Inner, A: Algorithms> ModuleOps<Self> for Convkit<B, A> {
    forward! {
        fn linear(x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>) -> Floats<B>
            = linear::forward::<Self>(&x, &weight, bias.as_ref());
        fn linear_x_backward(weight: Floats<B>, output_grad: Floats<B>) -> Floats<B>
            = linear::input_grad::<Self>(&weight, &output_grad);
        fn linear_weight_backward(x: Floats<B>, output_grad: Floats<B>) -> Floats<B>
            = linear::weight_grad::<Self>(&x, &output_grad);
        fn linear_bias_backward(output_grad: Floats<B>) -> Floats<B>
            = linear::bias_grad::<Self>(&output_grad);
        fn conv1d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>, options: ConvOptions<1>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv1d_x_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<1>,
        ) -> Floats<B>
            = conv::input_grad::<B, A>(&x.shape(), &weight, &output_grad, &options);
        fn conv1d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<1>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv1d_bias_backward(x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn conv2d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>, options: ConvOptions<2>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv2d_x_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<2>,
        ) -> Floats<B>
            = conv::input_grad::<B, A>(&x.shape(), &weight, &output_grad, &options);
        fn conv2d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<2>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv2d_bias_backward(x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn conv3d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>, options: ConvOptions<3>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv3d_x_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<3>,
        ) -> Floats<B>
            = conv::input_grad::<B, A>(&x.shape(), &weight, &output_grad, &options);
        fn conv3d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>, options: ConvOptions<3>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv3d_bias_backward(x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn conv_transpose1d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>,
            options: ConvTransposeOptions<1>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv_transpose1d_x_backward(
            weight: Floats<B>, output_grad: Floats<B>, options: ConvTransposeOptions<1>,
        ) -> Floats<B>
            = conv::transposed_input_grad::<B, A, 1>(&weight, &output_grad, &options);
        fn conv_transpose1d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>,
            options: ConvTransposeOptions<1>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv_transpose1d_bias_backward(
            x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>,
        ) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn conv_transpose2d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>,
            options: ConvTransposeOptions<2>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv_transpose2d_x_backward(
            weight: Floats<B>, output_grad: Floats<B>, options: ConvTransposeOptions<2>,
        ) -> Floats<B>
            = conv::transposed_input_grad::<B, A, 2>(&weight, &output_grad, &options);
        fn conv_transpose2d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>,
            options: ConvTransposeOptions<2>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv_transpose2d_bias_backward(
            x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>,
        ) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn conv_transpose3d(
            x: Floats<B>, weight: Floats<B>, bias: Option<Floats<B>>,
            options: ConvTransposeOptions<3>,
        ) -> Floats<B>
            = conv::forward::<B, A>(&x, &weight, bias.as_ref(), &options);
        fn conv_transpose3d_x_backward(
            weight: Floats<B>, output_grad: Floats<B>, options: ConvTransposeOptions<3>,
        ) -> Floats<B>
            = conv::transposed_input_grad::<B, A, 3>(&weight, &output_grad, &options);
        fn conv_transpose3d_weight_backward(
            x: Floats<B>, weight: Floats<B>, output_grad: Floats<B>,
            options: ConvTransposeOptions<3>,
        ) -> Floats<B>
            = conv::weight_grad::<B, A>(&x, &weight, &output_grad, &options);
        fn conv_transpose3d_bias_backward(
            x: Floats<B>, bias: Floats<B>, output_grad: Floats<B>,
        ) -> Floats<B>
            = conv::bias_grad::<B>(&output_grad);
        fn unfold4d(x: Floats<B>, kernel_size: [usize; 2], options: UnfoldOptions) -> Floats<B>
            = conv::unfold::<B>(&x, kernel_size, &options);
        fn avg_pool1d(
            x: Floats<B>, kernel_size: usize, stride: usize, padding: usize,
            count_include_pad: bool, ceil_mode: bool,
        ) -> Floats<B>
            = resample::average::<B>(
                &x, None, Pool::line(kernel_size, stride, padding, 1, ceil_mode), count_include_pad,
            );
        fn avg_pool1d_backward(
            x: Floats<B>, grad: Floats<B>, kernel_size: usize, stride: usize, padding: usize,
            count_include_pad: bool, ceil_mode: bool,
        ) -> Floats<B>
            = resample::average::<B>(
                &x, Some(&grad), Pool::line(kernel_size, stride, padding, 1, ceil_mode),
                count_include_pad,
            );
        fn avg_pool2d(
            x: Floats<B>, kernel_size: [usize; 2], stride: [usize; 2], padding: [usize; 2],
            count_include_pad: bool, ceil_mode: bool,
        ) -> Floats<B>
            = resample::average::<B>(
                &x, None, Pool::new(kernel_size, stride, padding, [1; 2], ceil_mode),
                count_include_pad,
            );
        fn avg_pool2d_backward(
            x: Floats<B>, grad: Floats<B>, kernel_size: [usize; 2], stride: [usize; 2],
            padding: [usize; 2], count_include_pad: bool, ceil_mode: bool,
        ) -> Floats<B>
            = resample::average::<B>(
                &x, Some(&grad), Pool::new(kernel_size, stride, padding, [1; 2], ceil_mode),
                count_include_pad,
            );
        fn adaptive_avg_pool2d(x: Floats<B>, output_size: [usize; 2]) -> Floats<B>
            = resample::adaptive_average::<B>(&x, None, &output_size);
        fn adaptive_avg_pool2d_backward(x: Floats<B>, grad: Floats<B>) -> Floats<B>
            = resample::adaptive_average::<B>(&x, Some(&grad), &grad.shape()[2..]);
        fn adaptive_avg_pool1d(x: Floats<B>, output_size: usize) -> Floats<B>
            = resample::adaptive_average::<B>(&x, None, &[output_size]);
        fn adaptive_avg_pool1d_backward(x: Floats<B>, grad: Floats<B>) -> Floats<B>
            = resample::adaptive_average::<B>(&x, Some(&grad), &grad.shape()[2..]);
        fn max_pool1d(
            x: Floats<B>, kernel_size: usize, stride: usize, padding: usize, dilation: usize,
            ceil_mode: bool,
        ) -> Floats<B>
            = max_pool::forward::<B>(
                &x, Pool::line(kernel_size, stride, padding, dilation, ceil_mode),
            );
        fn max_pool2d(
            x: Floats<B>, kernel_size: [usize; 2], stride: [usize; 2], padding: [usize; 2],
            dilation: [usize; 2], ceil_mode: bool,
        ) -> Floats<B>
            = max_pool::forward::<B>(
                &x, Pool::new(kernel_size, stride, padding, dilation, ceil_mode),
            );
        fn interpolate(
            x: Floats<B>, output_size: [usize; 2], options: InterpolateOptions,
        ) -> Floats<B>
            = resample::interpolate::<B>(&x, None, output_size, &options);
        fn interpolate_backward(
            x: Floats<B>, grad: Floats<B>, output_size: [usize; 2], options: InterpolateOptions,
        ) -> Floats<B>
            = resample::interpolate::<B>(&x, Some(&grad), output_size, &options);
        fn layer_norm(
            tensor: Floats<B>, gamma: Floats<B>, beta: Option<Floats<B>>, epsilon: f64,
        ) -> Floats<B>
            = layout::prepare([&mut tensor]);
        fn embedding(weights: Floats<B>, indices: Ints<B>) -> Floats<B>;
        fn embedding_backward(
            weights: Floats<B>, output_grad: Floats<B>, indices: Ints<B>,
        ) -> Floats<B>;
        fn deform_conv2d(
            x: Floats<B>, offset: Floats<B>, weight: Floats<B>, mask: Option<Floats<B>>,
            bias: Option<Floats<B>>, options: DeformConvOptions<2>,
        ) -> Floats<B>;
        fn attention(
            query: Floats<B>, key: Floats<B>, value: Floats<B>, mask: Option<Bools<B>>,
            attn_bias: Option<Floats<B>>, options: AttentionModuleOptions,
        ) -> Floats<B>;
        fn ctc_loss(
            log_probs: Floats<B>, targets: Ints<B>, input_lengths: Ints<B>, target_lengths: Ints<B>,
            blank: usize,
        ) -> Floats<B>;
        fn has_ctc_loss_backward() -> bool;
        fn ctc_loss_backward(
            log_probs: Floats<B>, targets: Ints<B>, input_lengths: Ints<B>, target_lengths: Ints<B>,
            grad_loss: Floats<B>, blank: usize,
        ) -> Floats<B>;
        fn rfft(signal: Floats<B>, dim: usize, n: Option<usize>) -> (Floats<B>, Floats<B>);
        fn irfft(
            spectrum_re: Floats<B>, spectrum_im: Floats<B>, dim: usize, n: Option<usize>,
        ) -> Floats<B>;
    }

    forward! {
        rewrapped:
        fn max_pool1d_with_indices(
            x: Floats<B>, kernel_size: usize, stride: usize, padding: usize, dilation: usize,
            ceil_mode: bool,
        ) -> MaxPool1dWithIndices<Self>
            = max_pool::with_indices::<B>(
                &x, Pool::line(kernel_size, stride, padding, dilation, ceil_mode),
            )
            .map(|(output, indices)| MaxPool1dWithIndices::new(output, indices));
        fn max_pool1d_with_indices_backward(
            x: Floats<B>, kernel_size: usize, stride: usize, padding: usize, dilation: usize,
            ceil_mode: bool, output_grad: Floats<B>, indices: Ints<B>,
        ) -> MaxPool1dBackward<Self>
            = max_pool::backward::<B>(
                &x, &output_grad, &indices,
                Pool::line(kernel_size, stride, padding, dilation, ceil_mode),
            )
            .map(MaxPool1dBackward::new);
        fn max_pool2d_with_indices(
            x: Floats<B>, kernel_size: [usize; 2], stride: [usize; 2], padding: [usize; 2],
            dilation: [usize; 2], ceil_mode: bool,
        ) -> MaxPool2dWithIndices<Self>
            = max_pool::with_indices::<B>(
                &x, Pool::new(kernel_size, stride, padding, dilation, ceil_mode),
            )
            .map(|(output, indices)| MaxPool2dWithIndices::new(output, indices));
        fn max_pool2d_with_indices_backward(
            x: Floats<B>, kernel_size: [usize; 2], stride: [usize; 2], padding: [usize; 2],
            dilation: [usize; 2], ceil_mode: bool, output_grad: Floats<B>, indices: Ints<B>,
        ) -> MaxPool2dBackward<Self>
            = max_pool::backward::<B>(
                &x, &output_grad, &indices,
                Pool::new(kernel_size, stride, padding, dilation, ceil_mode),
            )
            .map(MaxPool2dBackward::new);
        fn deform_conv2d_backward(
            x: Floats<B>, offset: Floats<B>, weight: Floats<B>, mask: Option<Floats<B>>,
            bias: Option<Floats<B>>, output_grad: Floats<B>, options: DeformConvOptions<2>,
        ) -> DeformConv2dBackward<Self>;
    }
}

impl<B: Inner, A: Algorithms> ActivationOps<Self> for Convkit<B, A> {
    forward! {
        fn leaky_relu(tensor: Floats<B>, negative_slope: Scalar) -> Floats<B>
            = with_scalar(Function::Prelu, &mut tensor, negative_slope);
        fn relu(tensor: Floats<B>) -> Floats<B>
            = with_scalar(Function::AtLeast, &mut tensor, 0.into());
        fn relu_backward(output: Floats<B>, grad: Floats<B>) -> Floats<B>
            = binary(Function::ReluGrad, &mut grad, &mut output);
        fn gelu(tensor: Floats<B>) -> Floats<B>
            = unary(Function::Activate(Activation::Gelu), &mut tensor);
        fn prelu(tensor: Floats<B>, alpha: Floats<B>) -> Floats<B>
            = binary(Function::Prelu, &mut tensor, &mut alpha);
        fn gelu_backward(x: Floats<B>, grad: Floats<B>) -> Floats<B>
            = binary(Function::ActivationGrad(Activation::Gelu), &mut grad, &mut x);
        fn sigmoid(tensor: Floats<B>) -> Floats<B>
            = unary(Function::Activate(Activation::Sigmoid), &mut tensor);
        fn sigmoid_backward(output: Floats<B>, grad: Floats<B>) -> Floats<B>
            = binary(Function::SigmoidGrad, &mut grad, &mut output);
        fn hard_sigmoid(tensor: Floats<B>, alpha: Scalar, beta: Scalar) -> Floats<B>
            = unary(
                Function::HardSigmoid { slope: alpha.elem(), offset: beta.elem() }, &mut tensor,
            );
        fn log_sigmoid(tensor: Floats<B>) -> Floats<B>;
        fn softmax(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn log_softmax(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn softmin(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn log_sigmoid_backward(x: Floats<B>, grad: Floats<B>) -> Floats<B>;
    }
}

impl<B: Inner, A: Algorithms> FloatTensorOps<Self> for Convkit<B, A> {
    forward! {
        fn float_add(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>
            = binary(Function::Add, &mut lhs, &mut rhs);
        fn float_add_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>
            = arithmetic(Function::Add, &mut lhs, rhs);
        fn float_clamp_min(tensor: Floats<B>, min: Scalar) -> Floats<B>
            = bound(Function::AtLeast, &mut tensor, min);
        fn float_clamp_max(tensor: Floats<B>, max: Scalar) -> Floats<B>
            = bound(Function::AtMost, &mut tensor, max);
        fn float_clamp(tensor: Floats<B>, min: Scalar, max: Scalar) -> Floats<B>
            = clamp(&mut tensor, min, max);
        fn float_sub(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>
            = binary(Function::Subtract, &mut lhs, &mut rhs);
        fn float_sub_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>
            = arithmetic(Function::Subtract, &mut lhs, rhs);
        fn float_mul(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>
            = binary(Function::Multiply, &mut lhs, &mut rhs);
        fn float_mul_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>
            = arithmetic(Function::Multiply, &mut lhs, rhs);
        fn float_div(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>
            = binary(Function::Divide, &mut lhs, &mut rhs);
        fn float_div_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>
            = arithmetic(Function::Divide, &mut lhs, rhs);
        fn float_neg(tensor: Floats<B>) -> Floats<B>
            = with_scalar(Function::Multiply, &mut tensor, (-1).into());
        fn float_reshape(tensor: Floats<B>, shape: Shape) -> Floats<B>
            = layout::reshape(&tensor, &shape);
        fn float_mask_where(tensor: Floats<B>, mask: Bools<B>, value: Floats<B>) -> Floats<B>
            = layout::prepare([&mut tensor, &mut value]);
        fn float_mask_fill(tensor: Floats<B>, mask: Bools<B>, value: Scalar) -> Floats<B>
            = layout::prepare([&mut tensor]);
        fn float_sum_dim(tensor: Floats<B>, dim: usize) -> Floats<B>
            = sums::sum::<B>(&tensor, dim);
        fn float_mean_dim(tensor: Floats<B>, dim: usize) -> Floats<B>
            = sums::mean::<B>(&tensor, dim);
        fn float_powi_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>
            = power(&mut lhs, rhs);
        fn float_powf_scalar(tensor: Floats<B>, value: Scalar) -> Floats<B>
            = power(&mut tensor, value);
        fn float_powf_scalar_impl(tensor: Floats<B>, value: Scalar) -> Floats<B>
            = power(&mut tensor, value);
        fn float_tanh(tensor: Floats<B>) -> Floats<B>
            = unary(Function::Activate(Activation::Tanh), &mut tensor);
        fn float_cat(tensors: Vec<Floats<B>>, dim: usize) -> Floats<B>
            = layout::prepare(&mut tensors);
        fn float_from_data(data: TensorData, device: &Device<B>) -> Floats<B>;
        fn float_random(
            shape: Shape, distribution: Distribution, device: &Device<B>, dtype: FloatDType,
        ) -> Floats<B>;
        fn float_zeros(shape: Shape, device: &Device<B>, dtype: FloatDType) -> Floats<B>;
        fn float_ones(shape: Shape, device: &Device<B>, dtype: FloatDType) -> Floats<B>;
        fn float_full(
            shape: Shape, fill_value: Scalar, device: &Device<B>, dtype: FloatDType,
        ) -> Floats<B>;
        fn float_into_data(
            tensor: Floats<B>,
        ) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        fn float_device(tensor: &Floats<B>) -> Device<B>;
        fn float_to_device(tensor: Floats<B>, device: &Device<B>) -> Floats<B>;
        fn float_into_int(tensor: Floats<B>, out_dtype: IntDType) -> Ints<B>;
        fn float_empty(shape: Shape, device: &Device<B>, dtype: FloatDType) -> Floats<B>;
        fn float_repeat_dim(tensor: Floats<B>, dim: usize, times: usize) -> Floats<B>;
        fn float_remainder(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>;
        fn float_remainder_scalar(lhs: Floats<B>, rhs: Scalar) -> Floats<B>;
        fn float_matmul(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>;
        fn float_cross(lhs: Floats<B>, rhs: Floats<B>, dim: usize) -> Floats<B>;
        fn float_recip(tensor: Floats<B>) -> Floats<B>;
        fn float_transpose(tensor: Floats<B>) -> Floats<B>;
        fn float_swap_dims(tensor: Floats<B>, dim1: usize, dim2: usize) -> Floats<B>;
        fn float_permute(tensor: Floats<B>, axes: &[usize]) -> Floats<B>;
        fn float_flip(tensor: Floats<B>, axes: &[usize]) -> Floats<B>;
        fn float_gather(dim: usize, tensor: Floats<B>, indices: Ints<B>) -> Floats<B>;
        fn float_scatter_add(
            dim: usize, tensor: Floats<B>, indices: Ints<B>, value: Floats<B>,
        ) -> Floats<B>;
        fn float_scatter_nd(
            data: Floats<B>, indices: Ints<B>, values: Floats<B>, reduction: IndexingUpdateOp,
        ) -> Floats<B>;
        fn float_gather_nd(data: Floats<B>, indices: Ints<B>) -> Floats<B>;
        fn float_select(tensor: Floats<B>, dim: usize, indices: Ints<B>) -> Floats<B>;
        fn float_select_add(
            tensor: Floats<B>, dim: usize, indices: Ints<B>, value: Floats<B>,
        ) -> Floats<B>;
        fn float_slice(tensor: Floats<B>, slices: &[Slice]) -> Floats<B>;
        fn float_slice_assign(tensor: Floats<B>, slices: &[Slice], value: Floats<B>) -> Floats<B>;
        fn float_equal(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_not_equal(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_equal_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_not_equal_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_greater(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_greater_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_greater_equal(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_greater_equal_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_lower(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_lower_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_lower_equal(lhs: Floats<B>, rhs: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_lower_equal_elem(lhs: Floats<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn float_detach(tensor: Floats<B>) -> Floats<B>;
        fn float_set_require_grad(tensor: Floats<B>, require_grad: bool) -> Floats<B>;
        fn float_is_require_grad(tensor: &Floats<B>) -> bool;
        fn float_sum(tensor: Floats<B>) -> Floats<B>;
        fn float_prod(tensor: Floats<B>) -> Floats<B>;
        fn float_prod_dim(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_mean(tensor: Floats<B>) -> Floats<B>;
        fn float_cumsum(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_cumprod(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_cummin(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_cummax(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_cast(tensor: Floats<B>, dtype: FloatDType) -> Floats<B>;
        fn float_exp(tensor: Floats<B>) -> Floats<B>;
        fn float_log(tensor: Floats<B>) -> Floats<B>;
        fn float_log1p(tensor: Floats<B>) -> Floats<B>;
        fn float_powf(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>;
        fn float_powi(lhs: Floats<B>, rhs: Ints<B>) -> Floats<B>;
        fn float_powi_scalar_impl(lhs: Floats<B>, rhs: Scalar) -> Floats<B>;
        fn float_sqrt(tensor: Floats<B>) -> Floats<B>;
        fn float_abs(tensor: Floats<B>) -> Floats<B>;
        fn float_cos(tensor: Floats<B>) -> Floats<B>;
        fn float_sin(tensor: Floats<B>) -> Floats<B>;
        fn float_tan(tensor: Floats<B>) -> Floats<B>;
        fn float_cosh(tensor: Floats<B>) -> Floats<B>;
        fn float_sinh(tensor: Floats<B>) -> Floats<B>;
        fn float_acos(tensor: Floats<B>) -> Floats<B>;
        fn float_acosh(tensor: Floats<B>) -> Floats<B>;
        fn float_asin(tensor: Floats<B>) -> Floats<B>;
        fn float_asinh(tensor: Floats<B>) -> Floats<B>;
        fn float_atan(tensor: Floats<B>) -> Floats<B>;
        fn float_atanh(tensor: Floats<B>) -> Floats<B>;
        fn float_atan2(lhs: Floats<B>, rhs: Floats<B>) -> Floats<B>;
        fn float_round(tensor: Floats<B>) -> Floats<B>;
        fn float_floor(tensor: Floats<B>) -> Floats<B>;
        fn float_ceil(tensor: Floats<B>) -> Floats<B>;
        fn float_trunc(tensor: Floats<B>) -> Floats<B>;
        fn float_erf(tensor: Floats<B>) -> Floats<B>;
        fn float_argmax(tensor: Floats<B>, dim: usize, out_dtype: IntDType) -> Ints<B>;
        fn float_argtopk(tensor: Floats<B>, dim: usize, k: usize, out_dtype: IntDType) -> Ints<B>;
        fn float_topk(tensor: Floats<B>, dim: usize, k: usize) -> Floats<B>;
        fn float_argmin(tensor: Floats<B>, dim: usize, out_dtype: IntDType) -> Ints<B>;
        fn float_max(tensor: Floats<B>) -> Floats<B>;
        fn float_max_dim(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_max_dim_with_indices(
            tensor: Floats<B>, dim: usize, indices_dtype: IntDType,
        ) -> (Floats<B>, Ints<B>);
        fn float_min(tensor: Floats<B>) -> Floats<B>;
        fn float_min_dim(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_min_dim_with_indices(
            tensor: Floats<B>, dim: usize, indices_dtype: IntDType,
        ) -> (Floats<B>, Ints<B>);
        fn float_max_abs(tensor: Floats<B>) -> Floats<B>;
        fn float_max_abs_dim(tensor: Floats<B>, dim: usize) -> Floats<B>;
        fn float_any(tensor: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_any_dim(tensor: Floats<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn float_all(tensor: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_all_dim(tensor: Floats<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn float_sign(tensor: Floats<B>) -> Floats<B>;
        fn float_expand(tensor: Floats<B>, shape: Shape) -> Floats<B>;
        fn float_sort(tensor: Floats<B>, dim: usize, descending: bool) -> Floats<B>;
        fn float_sort_with_indices(
            tensor: Floats<B>, dim: usize, descending: bool, indices_dtype: IntDType,
        ) -> (Floats<B>, Ints<B>);
        fn float_argsort(
            tensor: Floats<B>, dim: usize, descending: bool, out_dtype: IntDType,
        ) -> Ints<B>;
        fn float_grid_sample_2d(
            tensor: Floats<B>, grid: Floats<B>, options: GridSampleOptions,
        ) -> Floats<B>;
        fn float_unfold(tensor: Floats<B>, dim: usize, size: usize, step: usize) -> Floats<B>;
        fn float_is_nan(tensor: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
        fn float_is_inf(tensor: Floats<B>, out_dtype: BoolDType) -> Bools<B>;
    }
}

impl<B: Inner, A: Algorithms> IntTensorOps<Self> for Convkit<B, A> {
    forward! {
        fn int_empty(shape: Shape, device: &Device<B>, dtype: IntDType) -> Ints<B>;
        fn int_into_data(
            tensor: Ints<B>,
        ) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        fn int_from_data(data: TensorData, device: &Device<B>) -> Ints<B>;
        fn int_device(tensor: &Ints<B>) -> Device<B>;
        fn int_to_device(tensor: Ints<B>, device: &Device<B>) -> Ints<B>;
        fn int_reshape(tensor: Ints<B>, shape: Shape) -> Ints<B>;
        fn int_slice(tensor: Ints<B>, slices: &[Slice]) -> Ints<B>;
        fn int_slice_assign(tensor: Ints<B>, slices: &[Slice], value: Ints<B>) -> Ints<B>;
        fn int_into_float(tensor: Ints<B>, out_dtype: FloatDType) -> Floats<B>;
        fn int_mask_where(tensor: Ints<B>, mask: Bools<B>, value: Ints<B>) -> Ints<B>;
        fn int_mask_fill(tensor: Ints<B>, mask: Bools<B>, value: Scalar) -> Ints<B>;
        fn int_gather(dim: usize, tensor: Ints<B>, indices: Ints<B>) -> Ints<B>;
        fn int_scatter_add(
            dim: usize, tensor: Ints<B>, indices: Ints<B>, value: Ints<B>,
        ) -> Ints<B>;
        fn int_scatter_nd(
            data: Ints<B>, indices: Ints<B>, values: Ints<B>, reduction: IndexingUpdateOp,
        ) -> Ints<B>;
        fn int_gather_nd(data: Ints<B>, indices: Ints<B>) -> Ints<B>;
        fn int_select(tensor: Ints<B>, dim: usize, indices: Ints<B>) -> Ints<B>;
        fn int_select_add(tensor: Ints<B>, dim: usize, indices: Ints<B>, value: Ints<B>) -> Ints<B>;
        fn int_repeat_dim(tensor: Ints<B>, dim: usize, times: usize) -> Ints<B>;
        fn int_cat(tensors: Vec<Ints<B>>, dim: usize) -> Ints<B>;
        fn int_equal(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_not_equal(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_equal_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_not_equal_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_greater(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_greater_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_greater_equal(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_greater_equal_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_lower(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_lower_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_lower_equal(lhs: Ints<B>, rhs: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_lower_equal_elem(lhs: Ints<B>, rhs: Scalar, out_dtype: BoolDType) -> Bools<B>;
        fn int_add(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_add_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_powi(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_powi_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_powi_scalar_impl(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_clamp_min(tensor: Ints<B>, min: Scalar) -> Ints<B>;
        fn int_clamp_max(tensor: Ints<B>, max: Scalar) -> Ints<B>;
        fn int_clamp(tensor: Ints<B>, min: Scalar, max: Scalar) -> Ints<B>;
        fn int_sub(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_sub_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_mul(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_mul_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_div(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_div_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_remainder(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_remainder_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_matmul(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn int_neg(tensor: Ints<B>) -> Ints<B>;
        fn int_zeros(shape: Shape, device: &Device<B>, dtype: IntDType) -> Ints<B>;
        fn int_ones(shape: Shape, device: &Device<B>, dtype: IntDType) -> Ints<B>;
        fn int_full(
            shape: Shape, fill_value: Scalar, device: &Device<B>, dtype: IntDType,
        ) -> Ints<B>;
        fn int_sum(tensor: Ints<B>) -> Ints<B>;
        fn int_sum_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_prod(tensor: Ints<B>) -> Ints<B>;
        fn int_prod_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_mean(tensor: Ints<B>) -> Ints<B>;
        fn int_mean_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_cumsum(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_cumprod(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_cummin(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_cummax(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_argmax(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_argtopk(tensor: Ints<B>, dim: usize, k: usize) -> Ints<B>;
        fn int_topk(tensor: Ints<B>, dim: usize, k: usize) -> Ints<B>;
        fn int_argmin(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_max(tensor: Ints<B>) -> Ints<B>;
        fn int_max_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_max_dim_with_indices(tensor: Ints<B>, dim: usize) -> (Ints<B>, Ints<B>);
        fn int_max_abs(tensor: Ints<B>) -> Ints<B>;
        fn int_max_abs_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_min(tensor: Ints<B>) -> Ints<B>;
        fn int_min_dim(tensor: Ints<B>, dim: usize) -> Ints<B>;
        fn int_min_dim_with_indices(tensor: Ints<B>, dim: usize) -> (Ints<B>, Ints<B>);
        fn int_abs(tensor: Ints<B>) -> Ints<B>;
        fn int_transpose(tensor: Ints<B>) -> Ints<B>;
        fn int_swap_dims(tensor: Ints<B>, dim1: usize, dim2: usize) -> Ints<B>;
        fn int_permute(tensor: Ints<B>, axes: &[usize]) -> Ints<B>;
        fn int_flip(tensor: Ints<B>, axes: &[usize]) -> Ints<B>;
        fn int_random(
            shape: Shape, distribution: Distribution, device: &Device<B>, dtype: IntDType,
        ) -> Ints<B>;
        fn int_arange_step(
            range: Range<i64>, step: usize, device: &Device<B>, dtype: IntDType,
        ) -> Ints<B>;
        fn int_arange(range: Range<i64>, device: &Device<B>, dtype: IntDType) -> Ints<B>;
        fn int_any(tensor: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_any_dim(tensor: Ints<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn int_all(tensor: Ints<B>, out_dtype: BoolDType) -> Bools<B>;
        fn int_all_dim(tensor: Ints<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn int_sign(tensor: Ints<B>) -> Ints<B>;
        fn int_expand(tensor: Ints<B>, shape: Shape) -> Ints<B>;
        fn int_sort(tensor: Ints<B>, dim: usize, descending: bool) -> Ints<B>;
        fn int_sort_with_indices(
            tensor: Ints<B>, dim: usize, descending: bool,
        ) -> (Ints<B>, Ints<B>);
        fn int_argsort(tensor: Ints<B>, dim: usize, descending: bool) -> Ints<B>;
        fn bitwise_and(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn bitwise_and_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn bitwise_or(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn bitwise_or_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn bitwise_xor(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn bitwise_xor_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn bitwise_not(tensor: Ints<B>) -> Ints<B>;
        fn bitwise_left_shift(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn bitwise_left_shift_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn bitwise_right_shift(lhs: Ints<B>, rhs: Ints<B>) -> Ints<B>;
        fn bitwise_right_shift_scalar(lhs: Ints<B>, rhs: Scalar) -> Ints<B>;
        fn int_cast(tensor: Ints<B>, dtype: IntDType) -> Ints<B>;
        fn int_unfold(tensor: Ints<B>, dim: usize, size: usize, step: usize) -> Ints<B>;
    }
}

impl<B: Inner, A: Algorithms> BoolTensorOps<Self> for Convkit<B, A> {
    forward! {
        fn bool_empty(shape: Shape, device: &Device<B>, dtype: BoolDType) -> Bools<B>;
        fn bool_zeros(shape: Shape, device: &Device<B>, dtype: BoolDType) -> Bools<B>;
        fn bool_ones(shape: Shape, device: &Device<B>, dtype: BoolDType) -> Bools<B>;
        fn bool_into_data(
            tensor: Bools<B>,
        ) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        fn bool_from_data(data: TensorData, device: &Device<B>) -> Bools<B>;
        fn bool_into_int(tensor: Bools<B>, out_dtype: IntDType) -> Ints<B>;
        fn bool_into_float(tensor: Bools<B>, out_dtype: FloatDType) -> Floats<B>;
        fn bool_device(tensor: &Bools<B>) -> Device<B>;
        fn bool_to_device(tensor: Bools<B>, device: &Device<B>) -> Bools<B>;
        fn bool_reshape(tensor: Bools<B>, shape: Shape) -> Bools<B>;
        fn bool_slice(tensor: Bools<B>, slices: &[Slice]) -> Bools<B>;
        fn bool_slice_assign(tensor: Bools<B>, slices: &[Slice], value: Bools<B>) -> Bools<B>;
        fn bool_mask_where(tensor: Bools<B>, mask: Bools<B>, value: Bools<B>) -> Bools<B>;
        fn bool_mask_fill(tensor: Bools<B>, mask: Bools<B>, value: Scalar) -> Bools<B>;
        fn bool_gather(dim: usize, tensor: Bools<B>, indices: Ints<B>) -> Bools<B>;
        fn bool_scatter_or(
            dim: usize, tensor: Bools<B>, indices: Ints<B>, value: Bools<B>,
        ) -> Bools<B>;
        fn bool_select(tensor: Bools<B>, dim: usize, indices: Ints<B>) -> Bools<B>;
        fn bool_select_or(
            tensor: Bools<B>, dim: usize, indices: Ints<B>, value: Bools<B>,
        ) -> Bools<B>;
        fn bool_repeat_dim(tensor: Bools<B>, dim: usize, times: usize) -> Bools<B>;
        fn bool_cat(tensors: Vec<Bools<B>>, dim: usize) -> Bools<B>;
        fn bool_equal(lhs: Bools<B>, rhs: Bools<B>) -> Bools<B>;
        fn bool_not_equal(lhs: Bools<B>, rhs: Bools<B>) -> Bools<B>;
        fn bool_equal_elem(lhs: Bools<B>, rhs: Scalar) -> Bools<B>;
        fn bool_not_equal_elem(lhs: Bools<B>, rhs: Scalar) -> Bools<B>;
        fn bool_not(tensor: Bools<B>) -> Bools<B>;
        fn bool_and(lhs: Bools<B>, rhs: Bools<B>) -> Bools<B>;
        fn bool_or(lhs: Bools<B>, rhs: Bools<B>) -> Bools<B>;
        fn bool_xor(lhs: Bools<B>, rhs: Bools<B>) -> Bools<B>;
        fn bool_transpose(tensor: Bools<B>) -> Bools<B>;
        fn bool_swap_dims(tensor: Bools<B>, dim1: usize, dim2: usize) -> Bools<B>;
        fn bool_permute(tensor: Bools<B>, axes: &[usize]) -> Bools<B>;
        fn bool_flip(tensor: Bools<B>, axes: &[usize]) -> Bools<B>;
        fn bool_any(tensor: Bools<B>) -> Bools<B>;
        fn bool_any_dim(tensor: Bools<B>, dim: usize) -> Bools<B>;
        fn bool_all(tensor: Bools<B>) -> Bools<B>;
        fn bool_all_dim(tensor: Bools<B>, dim: usize) -> Bools<B>;
        fn bool_argwhere(
            tensor: Bools<B>, out_dtype: IntDType,
        ) -> impl Future<Output = Ints<B>> + 'static + Send;
        fn bool_expand(tensor: Bools<B>, shape: Shape) -> Bools<B>;
        fn bool_unfold(tensor: Bools<B>, dim: usize, size: usize, step: usize) -> Bools<B>;
    }
}

impl<B: Inner, A: Algorithms> QTensorOps<Self> for Convkit<B, A> {
    forward! {
        fn q_from_data(data: TensorData, device: &Device<B>) -> Quantized<B>;
        fn quantize_dynamic(tensor: Floats<B>, scheme: &QuantScheme) -> Quantized<B>;
        fn dequantize(tensor: Quantized<B>, dtype: FloatDType) -> Floats<B>;
        fn q_device(tensor: &Quantized<B>) -> Device<B>;
        fn q_to_device(tensor: Quantized<B>, device: &Device<B>) -> Quantized<B>;
        fn q_reshape(tensor: Quantized<B>, shape: Shape) -> Quantized<B>;
        fn q_into_data(
            tensor: Quantized<B>,
        ) -> impl Future<Output = Result<TensorData, ExecutionError>> + Send;
        fn q_detach(tensor: Quantized<B>) -> Quantized<B>;
        fn q_set_require_grad(tensor: Quantized<B>, require_grad: bool) -> Quantized<B>;
        fn q_is_require_grad(tensor: &Quantized<B>) -> bool;
        fn q_expand(tensor: Quantized<B>, shape: Shape) -> Quantized<B>;
        fn q_transpose(tensor: Quantized<B>) -> Quantized<B>;
        fn q_swap_dims(tensor: Quantized<B>, dim1: usize, dim2: usize) -> Quantized<B>;
        fn q_permute(tensor: Quantized<B>, axes: &[usize]) -> Quantized<B>;
        fn q_flip(tensor: Quantized<B>, axes: &[usize]) -> Quantized<B>;
        fn q_select(tensor: Quantized<B>, dim: usize, indices: Ints<B>) -> Quantized<B>;
        fn q_slice(tensor: Quantized<B>, slices: &[Slice]) -> Quantized<B>;
        fn q_gather(dim: usize, tensor: Quantized<B>, indices: Ints<B>) -> Quantized<B>;
        fn q_repeat_dim(tensor: Quantized<B>, dim: usize, times: usize) -> Quantized<B>;
        fn q_abs(tensor: Quantized<B>) -> Quantized<B>;
        fn q_cat(tensors: Vec<Quantized<B>>, dim: usize) -> Quantized<B>;
        fn q_argmax(tensor: Quantized<B>, dim: usize, out_dtype: IntDType) -> Ints<B>;
        fn q_argtopk(tensor: Quantized<B>, dim: usize, k: usize, out_dtype: IntDType) -> Ints<B>;
        fn q_topk(tensor: Quantized<B>, dim: usize, k: usize) -> Quantized<B>;
        fn q_argmin(tensor: Quantized<B>, dim: usize, out_dtype: IntDType) -> Ints<B>;
        fn q_max(tensor: Quantized<B>) -> Quantized<B>;
        fn q_max_dim(tensor: Quantized<B>, dim: usize) -> Quantized<B>;
        fn q_max_dim_with_indices(
            tensor: Quantized<B>, dim: usize, out_dtype: IntDType,
        ) -> (Quantized<B>, Ints<B>);
        fn q_min(tensor: Quantized<B>) -> Quantized<B>;
        fn q_min_dim(tensor: Quantized<B>, dim: usize) -> Quantized<B>;
        fn q_min_dim_with_indices(
            tensor: Quantized<B>, dim: usize, out_dtype: IntDType,
        ) -> (Quantized<B>, Ints<B>);
        fn q_max_abs(tensor: Quantized<B>) -> Quantized<B>;
        fn q_max_abs_dim(tensor: Quantized<B>, dim: usize) -> Quantized<B>;
        fn q_any(tensor: Quantized<B>, out_dtype: BoolDType) -> Bools<B>;
        fn q_any_dim(tensor: Quantized<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn q_all(tensor: Quantized<B>, out_dtype: BoolDType) -> Bools<B>;
        fn q_all_dim(tensor: Quantized<B>, dim: usize, out_dtype: BoolDType) -> Bools<B>;
        fn q_sort(tensor: Quantized<B>, dim: usize, descending: bool) -> Quantized<B>;
        fn q_sort_with_indices(
            tensor: Quantized<B>, dim: usize, descending: bool, out_dtype: IntDType,
        ) -> (Quantized<B>, Ints<B>);
        fn q_argsort(
            tensor: Quantized<B>, dim: usize, descending: bool, out_dtype: IntDType,
        ) -> Ints<B>;
    }

    forward! {
        rewrapped:
        fn q_add(lhs: Quantized<B>, rhs: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_add_scalar(lhs: Quantized<B>, rhs: Scalar) -> TensorPrimitive<Self>;
        fn q_clamp_min(tensor: Quantized<B>, min: Scalar) -> TensorPrimitive<Self>;
        fn q_clamp_max(tensor: Quantized<B>, max: Scalar) -> TensorPrimitive<Self>;
        fn q_clamp(tensor: Quantized<B>, min: Scalar, max: Scalar) -> TensorPrimitive<Self>;
        fn q_sub(lhs: Quantized<B>, rhs: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_sub_scalar(lhs: Quantized<B>, rhs: Scalar) -> TensorPrimitive<Self>;
        fn q_mul(lhs: Quantized<B>, rhs: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_mul_scalar(lhs: Quantized<B>, rhs: Scalar) -> TensorPrimitive<Self>;
        fn q_div(lhs: Quantized<B>, rhs: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_div_scalar(lhs: Quantized<B>, rhs: Scalar) -> TensorPrimitive<Self>;
        fn q_neg(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_recip(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_sum(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_sum_dim(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_prod(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_prod_dim(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_mean(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_mean_dim(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_cumsum(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_cumprod(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_cummin(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_cummax(tensor: Quantized<B>, dim: usize) -> TensorPrimitive<Self>;
        fn q_exp(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_log(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_log1p(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_powf(lhs: Quantized<B>, rhs: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_powi(lhs: Quantized<B>, rhs: Ints<B>) -> TensorPrimitive<Self>;
        fn q_powi_scalar(lhs: Quantized<B>, rhs: Scalar) -> TensorPrimitive<Self>;
        fn q_powf_scalar(tensor: Quantized<B>, value: Scalar) -> TensorPrimitive<Self>;
        fn q_sqrt(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_cos(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_sin(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_tan(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_cosh(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_sinh(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_tanh(tensor: Quantized<B>) -> TensorPrimitive<Self>;
        fn q_erf(tensor: Quantized<B>) -> TensorPrimitive<Self>;
    }

    fn quantize(
        tensor: Floats<B>,
        scheme: &QuantScheme,
        parameters: QuantizationParametersPrimitive<Self>,
    ) -> Quantized<B> {
        B::quantize(tensor, scheme, QuantizationParametersPrimitive { scales: parameters.scales })
    }

    fn q_matmul(lhs: TensorPrimitive<Self>, rhs: TensorPrimitive<Self>) -> TensorPrimitive<Self> {
        B::q_matmul(lhs.rewrap(), rhs.rewrap()).rewrap()
    }
}
