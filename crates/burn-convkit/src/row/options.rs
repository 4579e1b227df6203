//! Options of the row convolution.

use std::sync::Arc;

use convkit_geometry::row::RowRequest;
use convkit_geometry::{Activation, ShapeError};
use serde::{Deserialize, Serialize};

/// Zeros around a sequence. With `span = dilation * (kernel_size - 1)`, all but `Valid` and
/// `Explicit` add `span` of them, and so give `ceil(steps / stride)` outputs.
///
/// `usize` converts to the same amount on both sides, and `(usize, usize)` to `Explicit`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RowPadding {
    /// None.
    #[default]
    Valid,
    /// All before: an output reads its own step and the past.
    Causal,
    /// All after: an output reads its own step and the future, as in DeepSpeech 2.
    Lookahead,
    /// Half on each side, whatever the stride and the length. If `span` is odd, the end gets one more.
    Same,
    /// The amounts before and after.
    Explicit(usize, usize),
}

impl From<usize> for RowPadding {
    fn from(amount: usize) -> Self {
        Self::Explicit(amount, amount)
    }
}

impl From<(usize, usize)> for RowPadding {
    fn from((before, after): (usize, usize)) -> Self {
        Self::Explicit(before, after)
    }
}

/// The order of the axes of a batch of sequences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum RowLayout {
    /// `[batch, time, channels]`, as a `Linear` or a recurrent layer has it.
    #[default]
    ChannelsLast,
    /// `[batch, channels, time]`, as a `Conv1d` has it.
    ChannelsFirst,
}

/// Options of a row convolution.
///
/// The output has `(before + steps + after - dilation * (kernel_size - 1) - 1) / stride + 1` steps.
#[derive(Clone, Debug, PartialEq)]
pub struct RowConvOptions {
    stride: usize,
    dilation: usize,
    padding: RowPadding,
    layout: RowLayout,
    activation: Activation,
    lengths: Option<Arc<[usize]>>,
}

impl Default for RowConvOptions {
    fn default() -> Self {
        Self {
            stride: 1,
            dilation: 1,
            padding: RowPadding::Valid,
            layout: RowLayout::ChannelsLast,
            activation: Activation::Identity,
            lengths: None,
        }
    }
}

impl RowConvOptions {
    /// Stride 1, dilation 1, no padding, channels last and no activation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the step between neighbouring windows.
    #[must_use]
    pub fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the step between neighbouring taps.
    #[must_use]
    pub fn with_dilation(self, dilation: usize) -> Self {
        Self { dilation, ..self }
    }

    /// Sets the [`RowPadding`].
    #[must_use]
    pub fn with_padding(self, padding: impl Into<RowPadding>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Sets the [`RowLayout`] of the input and the result.
    #[must_use]
    pub fn with_layout(self, layout: RowLayout) -> Self {
        Self { layout, ..self }
    }

    /// Sets the [`Activation`] that follows the bias.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Gives each item of a padded batch its own number of steps. It then gets the outputs that it
    /// would get alone, and zeros after them. What lies past its end is never read.
    #[must_use]
    pub fn with_lengths(self, lengths: &[usize]) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }

    /// The shape of the result, for an input and a weight of these shapes.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
        weight: [usize; 3],
    ) -> Result<[usize; D], ShapeError> {
        let shape = self.request(weight[2]).geometry(&input, weight, None)?.output_shape();
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    pub(crate) fn request(&self, kernel_size: usize) -> RowRequest {
        let Self { stride, dilation, activation, .. } = *self;
        let span = kernel_size.saturating_sub(1).saturating_mul(dilation);
        let padding = match self.padding {
            RowPadding::Valid => (0, 0),
            RowPadding::Causal => (span, 0),
            RowPadding::Lookahead => (0, span),
            RowPadding::Same => (span / 2, span.div_ceil(2)),
            RowPadding::Explicit(before, after) => (before, after),
        };
        let channels_first = self.layout == RowLayout::ChannelsFirst;
        RowRequest {
            stride,
            dilation,
            padding,
            channels_first,
            activation,
            lengths: self.lengths.clone(),
        }
    }
}
