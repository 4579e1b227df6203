//! Linear layers, as one product of matrices. Burn multiplies each item of the leading axes by itself.
//!
//! `W` is the wrapper, whose copies, additions and sums are ours, and whose product is not.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{Shape, TensorMetadata};

pub(super) fn forward<W: Backend>(
    x: &FloatTensor<W>,
    weight: &FloatTensor<W>,
    bias: Option<&FloatTensor<W>>,
) -> Option<FloatTensor<W>> {
    let mut shape = x.shape();
    let [inputs, outputs] = weight.shape()[..] else { return None };
    let fits = shape.last() == Some(&inputs) && outputs > 0;
    if !fits || bias.is_some_and(|bias| bias.shape()[..] != [outputs]) {
        return None;
    }
    let mut output = W::float_matmul(rows::<W>(x)?, weight.clone());
    if let Some(bias) = bias {
        output = W::float_add(output, W::float_reshape(bias.clone(), Shape::new([1, outputs])));
    }
    *shape.last_mut()? = outputs;
    Some(W::float_reshape(output, shape))
}

pub(super) fn input_grad<W: Backend>(
    weight: &FloatTensor<W>,
    grad: &FloatTensor<W>,
) -> Option<FloatTensor<W>> {
    forward::<W>(grad, &W::float_transpose(weight.clone()), None)
}

pub(super) fn weight_grad<W: Backend>(
    x: &FloatTensor<W>,
    grad: &FloatTensor<W>,
) -> Option<FloatTensor<W>> {
    Some(W::float_matmul(W::float_transpose(rows::<W>(x)?), rows::<W>(grad)?))
}

pub(super) fn bias_grad<W: Backend>(grad: &FloatTensor<W>) -> Option<FloatTensor<W>> {
    let sums = W::float_sum_dim(rows::<W>(grad)?, 0);
    Some(W::float_reshape(sums, Shape::new([*grad.shape().last()?])))
}

/// A matrix with the last axis of `tensor`, unless that is empty.
fn rows<W: Backend>(tensor: &FloatTensor<W>) -> Option<FloatTensor<W>> {
    let shape = Some(tensor.shape()).filter(|shape| shape.num_elements() > 0)?;
    let len = *shape.last()?;
    Some(W::float_reshape(tensor.clone(), Shape::new([shape.num_elements() / len, len])))
}
