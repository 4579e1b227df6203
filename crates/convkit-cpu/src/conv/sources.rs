//! The inputs of a convolution, of which only the large ones can be in a half type.

use convkit_geometry::conv::ConvInputs;

use crate::storage::Values;

/// What a kernel reads before its last pass.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a, T> {
    pub input: Values<'a, T>,
    pub weight: &'a [T],
    pub bias: Option<&'a [T]>,
}

impl<'a, T> Sources<'a, T> {
    pub(super) fn of(inputs: ConvInputs<Values<'a, T>>) -> Self {
        Self {
            input: inputs.input,
            weight: inputs.weight.full(),
            bias: inputs.bias.map(Values::full),
        }
    }
}
