//! The three passes of a convolution, dense or sparse.

/// One of the three products that a convolution's operands form.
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

    /// The passes whose results have the shapes of this one's two operands.
    pub fn operands(self) -> [Self; 2] {
        match self {
            Self::Forward => [Self::InputGrad, Self::WeightGrad],
            Self::InputGrad => [Self::Forward, Self::WeightGrad],
            Self::WeightGrad => [Self::InputGrad, Self::Forward],
        }
    }

    /// The pass and the operands that give the gradient of operand `of` (0 or 1), from the `other`
    /// operand and the result's `grad`. Each pass is bilinear, so its gradients are the other two.
    pub fn gradient<T>(self, of: usize, other: T, grad: T) -> (Self, [T; 2]) {
        match (self, of) {
            (Self::Forward, 0) => (Self::InputGrad, [grad, other]),
            (Self::Forward, _) => (Self::WeightGrad, [other, grad]),
            (Self::InputGrad, 0) => (Self::Forward, [grad, other]),
            (Self::InputGrad, _) => (Self::WeightGrad, [grad, other]),
            (Self::WeightGrad, 0) => (Self::InputGrad, [other, grad]),
            (Self::WeightGrad, _) => (Self::Forward, [other, grad]),
        }
    }
}
