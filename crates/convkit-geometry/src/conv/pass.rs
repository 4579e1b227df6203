//! The three passes of a convolution, dense or sparse.

use crate::operator::InputAndGrad;

/// One of the three products that a convolution's tensors form.
///
/// Each is linear in both of its factors, and has the other two as its gradients.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    /// Input and weight to output.
    Forward,
    /// Output gradient and weight to input gradient. Also a transposed convolution's forward.
    InputGrad,
    /// Input and output gradient to weight gradient.
    WeightGrad,
}

impl Pass {
    /// Every pass.
    pub const ALL: [Self; 3] = [Self::Forward, Self::InputGrad, Self::WeightGrad];

    /// The pass that gives the output of a convolution, or of a `transposed` one.
    pub fn of_output(transposed: bool) -> Self {
        if transposed { Self::InputGrad } else { Self::Forward }
    }
}

/// The inputs of the weight gradient. A transposed layer's input and output have swapped roles.
pub(crate) fn weight_grad_inputs<T>(transposed: bool, input: T, grad: T) -> InputAndGrad<T> {
    if transposed {
        InputAndGrad { input: grad, grad: input }
    } else {
        InputAndGrad { input, grad }
    }
}
