//! A 1D convolution of a sequence that arrives in chunks.

use burn::prelude::*;
use convkit_geometry::resample::{PaddingMode, pad};

use super::conv::Conv1d;
use super::conv_parameters;
use super::stream::{Unread, appended, detach, require_chunk, require_same_batch, steps_from};
use crate::backend::{ConvkitBackend, Runner};
use crate::operands::or_panic;
use crate::resample::functions::resample;
use crate::sliding::Padding;
use crate::then::Then;

const NAME: &str = "conv1d";
const TIME: usize = 2;

/// What one [`Conv1d`] remembers of one batch of streams: the steps that later outputs still read.
///
/// However a sequence is cut, the outputs of its chunks and of the flush are those of the whole, and
/// so are the gradients. Each output is computed once, as soon as its window is complete.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::{Conv1dConfig, Conv1dState, PaddingConfig1d};
///
/// let device = Default::default();
/// let conv = Conv1dConfig::new(8, 4, 5).with_padding(PaddingConfig1d::Same).init::<Flex>(&device);
/// let chunk = |steps| Tensor::<Flex, 3>::ones([1, 8, steps], &device);
/// let mut state = Conv1dState::new();
/// assert!(conv.forward_chunk(chunk(2), &mut state).is_none());
/// assert_eq!(conv.forward_chunk(chunk(5), &mut state).unwrap().dims(), [1, 4, 5]);
/// assert_eq!(conv.flush(&mut state).unwrap().dims(), [1, 4, 2]);
/// ```
#[derive(Clone, Debug)]
pub struct Conv1dState<B: Backend> {
    /// Absent until the stream starts.
    batch: Option<usize>,
    /// The first steps, while they are too few to be mirrored into the padding before them.
    head: Option<Tensor<B, 3>>,
    /// The latest steps, of which the padding after the stream is made.
    tail: Option<Tensor<B, 3>>,
    /// Absent until the padding before the stream is made.
    unread: Option<Unread<B, 3>>,
}

impl<B: Backend> Default for Conv1dState<B> {
    fn default() -> Self {
        Self { batch: None, head: None, tail: None, unread: None }
    }
}

impl<B: Backend> Conv1dState<B> {
    /// The state before the first chunk.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops gradients here. Call it after a backward pass, or the graph grows with the stream.
    pub fn detach(&mut self) {
        detach(&mut self.head);
        detach(&mut self.tail);
        self.unread.iter_mut().for_each(Unread::detach);
    }
}

impl<B: ConvkitBackend> Conv1d<B> {
    /// The outputs that `chunk` completes, if any. It is `[batch, channels_in, steps]`, with any number
    /// of steps.
    ///
    /// # Panics
    ///
    /// If the chunk does not fit the layer, or its batch is not that of the first. Also if the padding
    /// depends on the stream's end: a circular one, or `Same` with a stride above 1. The state is then
    /// unchanged.
    #[track_caller]
    pub fn forward_chunk(
        &self,
        chunk: Tensor<B, 3>,
        state: &mut Conv1dState<B>,
    ) -> Option<Tensor<B, 3>> {
        let (before, after) = self.stream_padding();
        let weight = self.weight.val();
        require_chunk(NAME, &chunk, weight.dims()[1] * self.groups, weight);
        let [batch, _, steps] = chunk.dims();
        require_same_batch(NAME, batch, state.batch.unwrap_or(batch));
        if steps == 0 {
            return None;
        }
        state.batch = Some(batch);
        if after > 0 {
            let needed = self.steps_to_pad(after);
            let earlier = state.tail.take().filter(|_| steps < needed);
            state.tail = last_steps(appended(earlier, chunk.clone(), TIME), needed);
        }
        if let Some(unread) = &mut state.unread {
            return self.advance(chunk, unread);
        }
        let head = appended(state.head.take(), chunk, TIME);
        if head.dims()[TIME] < self.steps_to_pad(before) {
            state.head = Some(head);
            return None;
        }
        self.advance(self.padded(head, (before, 0)), state.unread.insert(Unread::new(None)))
    }

    /// Ends the stream: gives the outputs that read the padding after it, and resets the state.
    ///
    /// # Panics
    ///
    /// If the whole stream was too short to be mirrored into its padding, as in [`Self::forward`].
    #[track_caller]
    pub fn flush(&self, state: &mut Conv1dState<B>) -> Option<Tensor<B, 3>> {
        let Conv1dState { head, tail, unread, .. } = std::mem::take(state);
        let Some(mut unread) = unread else {
            return head.map(|whole| self.forward(whole));
        };
        let (_, after) = self.stream_padding();
        let padding = last_steps(self.padded(tail?, (0, after)), after)?;
        self.advance(padding, &mut unread)
    }

    #[track_caller]
    fn advance(&self, chunk: Tensor<B, 3>, unread: &mut Unread<B, 3>) -> Option<Tensor<B, 3>> {
        let reach = (self.kernel_size - 1) * self.dilation + 1;
        let steps = unread.advance(chunk, TIME, [reach, self.stride])?;
        let request = self.options().with_padding(Padding::Valid).request();
        Some(conv_parameters::forward(
            &request,
            &self.weight,
            self.bias.as_ref(),
            &self.memo,
            steps,
            Then::new(),
        ))
    }

    /// The amounts before and after the stream.
    #[track_caller]
    fn stream_padding(&self) -> (usize, usize) {
        let is_same = Padding::from(self.padding.clone()) == Padding::Same;
        assert!(
            !is_same || self.stride == 1,
            "{NAME}: with a stride of {}, `Same` padding depends on the length of the whole sequence; \
             give a stream explicit amounts",
            self.stride
        );
        let amounts = self.options().request().shapes.windows[0].amounts(self.kernel_size, 1);
        assert!(
            self.padding_mode != PaddingMode::Circular || amounts == (0, 0),
            "{NAME}: circular padding joins the two ends of a sequence, so it cannot be streamed"
        );
        amounts
    }

    /// The steps that this `amount` of padding is made of.
    fn steps_to_pad(&self, amount: usize) -> usize {
        if self.padding_mode == PaddingMode::Reflect { amount + 1 } else { 1 }
    }

    #[track_caller]
    fn padded(&self, steps: Tensor<B, 3>, amounts: (usize, usize)) -> Tensor<B, 3> {
        let copy =
            pad(self.padding_mode, &[amounts], &steps.dims()).map_err(|problem| problem.of(NAME));
        resample(&Runner::kernels(), NAME, or_panic(copy), steps)
    }
}

/// At most `count` steps from the end.
fn last_steps<B: Backend>(steps: Tensor<B, 3>, count: usize) -> Option<Tensor<B, 3>> {
    let first = steps.dims()[TIME].saturating_sub(count);
    steps_from(steps, TIME, first)
}
