//! A transposed 1D convolution of a sequence that arrives in chunks.
//!
//! Each call crops its result to the outputs that are new, and the kernels compute only those.

use burn::prelude::*;

use super::conv_parameters;
use super::conv_transpose::ConvTranspose1d;
use super::stream::{appended, detach, require_chunk, require_same_batch, steps_from};
use crate::backend::ConvkitBackend;
use crate::then::Then;

const NAME: &str = "conv_transpose1d";
const TIME: usize = 2;

/// What one [`ConvTranspose1d`] remembers of one batch of streams: the steps that later outputs still
/// read.
///
/// However a sequence is cut, the outputs of its chunks and of the flush are those of the whole, and
/// so are the gradients. Each output is computed once, as soon as no later step can change it.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::{ConvTranspose1dConfig, ConvTranspose1dState};
///
/// let device = Default::default();
/// let up = ConvTranspose1dConfig::new([8, 4], 16).with_stride(8).with_padding(4).init::<Flex>(&device);
/// let chunk = |steps| Tensor::<Flex, 3>::ones([1, 8, steps], &device);
/// let mut state = ConvTranspose1dState::new();
/// assert_eq!(up.forward_chunk(chunk(2), &mut state).unwrap().dims(), [1, 4, 12]);
/// assert_eq!(up.forward_chunk(chunk(3), &mut state).unwrap().dims(), [1, 4, 24]);
/// assert_eq!(up.flush(&mut state).unwrap().dims(), [1, 4, 4]);
/// ```
#[derive(Clone, Debug)]
pub struct ConvTranspose1dState<B: Backend> {
    /// At least the latest step, once the stream has started.
    history: Option<Tensor<B, 3>>,
    /// The next output to give, counted through the uncropped result of the history.
    next: usize,
}

impl<B: Backend> Default for ConvTranspose1dState<B> {
    fn default() -> Self {
        Self { history: None, next: 0 }
    }
}

impl<B: Backend> ConvTranspose1dState<B> {
    /// The state before the first chunk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops gradients here. Call it after a backward pass, or the graph grows with the stream.
    pub fn detach(&mut self) {
        detach(&mut self.history);
    }
}

impl<B: ConvkitBackend> ConvTranspose1d<B> {
    /// The outputs that `chunk` completes, if any. It is `[batch, channels_in, steps]`, with any number
    /// of steps.
    ///
    /// # Panics
    ///
    /// If the chunk does not fit the layer, or its batch is not that of the first. The state is then
    /// unchanged.
    #[track_caller]
    pub fn forward_chunk(
        &self,
        chunk: Tensor<B, 3>,
        state: &mut ConvTranspose1dState<B>,
    ) -> Option<Tensor<B, 3>> {
        let weight = self.weight.val();
        require_chunk(NAME, &chunk, weight.dims()[0], weight);
        let [batch, _, new_steps] = chunk.dims();
        let began = state.history.as_ref().map_or(batch, |history| history.dims()[0]);
        require_same_batch(NAME, batch, began);
        if new_steps == 0 {
            return None;
        }
        let next = if state.history.is_some() { state.next } else { self.padding };
        let pending = appended(state.history.clone(), chunk, TIME);
        let steps = pending.dims()[TIME];
        // The next step adds to outputs from `steps * stride` on, and without it the end is cropped.
        let end = (steps * self.stride).min(self.cropped_end(steps)).max(next);
        let output = self.outputs(pending.clone(), next, end);

        let first_needed = (end + 1).saturating_sub(self.reach()).div_ceil(self.stride);
        let first_kept = first_needed.min(end / self.stride).min(steps - 1);
        state.history = steps_from(pending, TIME, first_kept);
        state.next = end - first_kept * self.stride;
        output
    }

    /// Ends the stream: gives the outputs that its last steps reach, and resets the state.
    #[track_caller]
    pub fn flush(&self, state: &mut ConvTranspose1dState<B>) -> Option<Tensor<B, 3>> {
        let ConvTranspose1dState { history, next } = std::mem::take(state);
        let history = history?;
        let end = self.cropped_end(history.dims()[TIME]);
        self.outputs(history, next, end)
    }

    /// Those from `start` to `end` of the uncropped result of `steps`.
    #[track_caller]
    fn outputs(&self, steps: Tensor<B, 3>, start: usize, end: usize) -> Option<Tensor<B, 3>> {
        if end <= start {
            return None;
        }
        let crop = (start, self.uncropped_len(steps.dims()[TIME]) - end);
        let request = self.options().with_padding([crop]).request();
        Some(conv_parameters::forward(
            &request,
            &self.weight,
            self.bias.as_ref(),
            &self.memo,
            steps,
            Then::new(),
        ))
    }

    fn reach(&self) -> usize {
        (self.kernel_size - 1) * self.dilation + 1
    }

    fn uncropped_len(&self, steps: usize) -> usize {
        (steps - 1) * self.stride + self.reach() + self.padding_out
    }

    /// Where the result ends if the stream does after `steps`.
    fn cropped_end(&self, steps: usize) -> usize {
        self.uncropped_len(steps).saturating_sub(self.padding)
    }
}
