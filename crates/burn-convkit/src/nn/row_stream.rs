//! A row convolution of a sequence that arrives in chunks.

use burn::prelude::*;
use convkit_geometry::limits::require_tensor;

use super::row_conv::RowConv;
use super::stream::{Unread, require_same_batch};
use crate::backend::ConvkitBackend;
use crate::operands::{or_panic, primitive, require_alike};
use crate::row::options::RowPadding;
use crate::tensors::zeros;

/// What one [`RowConv`] remembers of one batch of streams: the steps that later outputs still read.
///
/// However a sequence is cut, the outputs of its chunks and of the flush are those of the whole,
/// and so are the gradients.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::{RowConvConfig, RowConvState, RowPadding};
///
/// let device = Default::default();
/// let conv = RowConvConfig::new(8, 3).with_padding(RowPadding::Lookahead).init::<Flex>(&device);
/// let chunk = |steps| Tensor::<Flex, 3>::ones([1, steps, 8], &device);
/// let mut state = RowConvState::new();
/// assert!(conv.forward_chunk(chunk(2), &mut state).is_none());
/// assert_eq!(conv.forward_chunk(chunk(5), &mut state).unwrap().dims(), [1, 5, 8]);
/// assert_eq!(conv.flush(&mut state).unwrap().dims(), [1, 2, 8]);
/// ```
#[derive(Clone, Debug)]
pub struct RowConvState<B: Backend, const D: usize = 3> {
    /// One step of zeros, like the stream's. Absent until the stream starts.
    silence: Option<Tensor<B, D>>,
    unread: Unread<B, D>,
}

impl<B: Backend, const D: usize> Default for RowConvState<B, D> {
    fn default() -> Self {
        Self { silence: None, unread: Unread::new(None) }
    }
}

impl<B: Backend, const D: usize> RowConvState<B, D> {
    /// The state before the first chunk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops gradients here. Call it after a backward pass, or the graph grows with the stream.
    pub fn detach(&mut self) {
        self.unread.detach();
    }
}

impl<B: ConvkitBackend> RowConv<B> {
    /// The outputs that `chunk` completes, if any. It has the shape of [`Self::forward`]'s input,
    /// with any number of steps.
    ///
    /// # Panics
    ///
    /// As [`Self::forward`], or if the chunk's batch is not that of the first.
    /// The state is then unchanged.
    #[track_caller]
    pub fn forward_chunk<const D: usize>(
        &self,
        chunk: Tensor<B, D>,
        state: &mut RowConvState<B, D>,
    ) -> Option<Tensor<B, D>> {
        let request = self.request();
        let mut step = chunk.dims();
        let time = or_panic(request.check_chunk(&step, self.channels()));
        let steps = std::mem::replace(&mut step[time], 1);
        if let Some(silence) = &state.silence {
            require_same_batch("row_conv", step[0], silence.dims()[0]);
        }
        require_alike::<B>(
            "row_conv",
            &primitive(chunk.clone()),
            "weight",
            &primitive(self.weight.val()),
        );
        if steps == 0 {
            return None;
        }
        let mut next = state.clone();
        if next.silence.is_none() {
            let silence = next.silence.insert(zeros(step, &chunk));
            next.unread = Unread::new(repeated(silence, time, request.padding.0));
        }
        let output = self.advance(chunk, time, &mut next);
        *state = next;
        output
    }

    /// Ends the stream: gives the outputs that read the padding after it, and resets the state.
    #[track_caller]
    pub fn flush<const D: usize>(&self, state: &mut RowConvState<B, D>) -> Option<Tensor<B, D>> {
        let mut last = std::mem::take(state);
        let request = self.request();
        let silence = last.silence.take()?;
        let time = or_panic(request.check_chunk(&silence.dims(), self.channels()));
        self.advance(repeated(&silence, time, request.padding.1)?, time, &mut last)
    }

    #[track_caller]
    fn advance<const D: usize>(
        &self,
        chunk: Tensor<B, D>,
        time: usize,
        state: &mut RowConvState<B, D>,
    ) -> Option<Tensor<B, D>> {
        let request = self.request();
        let reach = (self.kernel_size() - 1) * request.dilation + 1;
        let steps = state.unread.advance(chunk, time, [reach, request.stride])?;
        Some(self.convolve(steps, self.options.clone().with_padding(RowPadding::Valid)))
    }
}

#[track_caller]
fn repeated<B: Backend, const D: usize>(
    silence: &Tensor<B, D>,
    time: usize,
    steps: usize,
) -> Option<Tensor<B, D>> {
    let mut shape = silence.dims();
    shape[time] = steps;
    or_panic(
        require_tensor("stream's padding", &shape)
            .map_err(|problem| format!("row_conv: {problem}")),
    );
    (steps > 0).then(|| zeros(shape, silence))
}
