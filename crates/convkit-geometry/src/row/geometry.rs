//! The shape of a row convolution.

use std::fmt;
use std::sync::Arc;

use crate::error::{Problem, require};
use crate::limits::{MAX_AXIS_LENGTH, require_taps, require_tensor, require_weight};
use crate::{Activation, Axis, Padding, ShapeError, Window};

const OPERATOR: &str = "row_conv";

/// A row convolution's options, not yet validated.
#[derive(Clone, Debug)]
pub struct RowRequest {
    /// Input steps between neighbouring outputs.
    pub stride: usize,
    /// Input steps between neighbouring taps.
    pub dilation: usize,
    /// Zeros before and after each sequence.
    pub padding: (usize, usize),
    /// Whether tensors are `[batch, channels, time]` and not `[batch, time, channels]`.
    pub channels_first: bool,
    /// Applied to the result.
    pub activation: Activation,
    /// The steps of each item that count.
    pub lengths: Option<Arc<[usize]>>,
}

/// A valid row convolution.
#[derive(Clone, Debug)]
pub struct RowGeometry {
    batch: Option<usize>,
    channels: usize,
    time: Axis,
    request: RowRequest,
}

impl RowRequest {
    /// Checks everything that is known before there is an input.
    pub fn check_weight(&self, channels: usize, kernel: usize) -> Result<(), ShapeError> {
        self.require_weight(channels, kernel).map_err(|problem| problem.of(OPERATOR))
    }

    /// Checks the operands' shapes against the options and each other.
    pub fn geometry(
        self,
        input: &[usize],
        weight: [usize; 3],
        bias: Option<usize>,
    ) -> Result<RowGeometry, ShapeError> {
        self.check(input, weight, bias).map_err(|problem| problem.of(OPERATOR))
    }

    /// Checks one piece of a stream, which may be shorter than the kernel. Returns its time axis.
    pub fn check_chunk(&self, input: &[usize], channels: usize) -> Result<usize, ShapeError> {
        self.time_axis(input, channels).map_err(|problem| problem.of(OPERATOR))
    }

    /// The outputs of a sequence of `len` steps: none if it is empty or the kernel does not fit.
    pub fn output_len(&self, kernel: usize, len: usize) -> usize {
        self.window().slide("time", kernel, len).map_or(0, |axis| axis.output)
    }

    fn window(&self) -> Window {
        let Self { stride, dilation, padding: (before, after), .. } = *self;
        Window { stride, dilation, padding: Padding::Explicit(before, after) }
    }

    fn require_weight(&self, channels: usize, kernel: usize) -> Result<(), Problem> {
        require_taps(&[kernel])?;
        self.window().reach("time", kernel)?;
        let (before, after) = self.padding;
        require!(
            before.saturating_add(after) < MAX_AXIS_LENGTH,
            PastLimit,
            "along time the padding ({before} + {after}) is longer than the limit of {MAX_AXIS_LENGTH}"
        );
        require_weight(&[channels, 1, kernel], [channels; 2])
    }

    fn time_axis(&self, input: &[usize], channels: usize) -> Result<usize, Problem> {
        let layout = if self.channels_first { "channels, time" } else { "time, channels" };
        require!(
            matches!(input.len(), 2 | 3),
            Rank,
            "the input has shape {input:?}; it must be [batch, {layout}] or [{layout}]"
        );
        let last = input.len() - 1;
        let (time, channel) = if self.channels_first { (last, last - 1) } else { (last - 1, last) };
        require!(
            input[channel] == channels,
            Mismatch,
            "the input {input:?}, read as [.., {layout}], has {} channels, but the weight has {channels}",
            input[channel]
        );
        Ok(time)
    }

    fn check(
        self,
        input: &[usize],
        weight @ [channels, per_channel, kernel]: [usize; 3],
        bias: Option<usize>,
    ) -> Result<RowGeometry, Problem> {
        require!(
            per_channel == 1,
            Rank,
            "the weight has shape {weight:?}; it must be [channels, 1, kernel_size]"
        );
        self.require_weight(channels, kernel)?;
        let steps = input[self.time_axis(input, channels)?];
        let bias = bias.unwrap_or(channels);
        require!(
            bias == channels,
            Mismatch,
            "the bias has {bias} entries, but there are {channels} channels"
        );

        let batch = (input.len() == 3).then(|| input[0]);
        if let Some(lengths) = &self.lengths {
            let given = lengths.len();
            let items = batch.unwrap_or(1);
            require!(
                given == items,
                Mismatch,
                "{given} lengths were given, but the batch has {items} items"
            );
            for (item, &len) in lengths.iter().enumerate() {
                require!(
                    len <= steps,
                    Mismatch,
                    "item {item} has length {len}, but the input has only {steps} steps"
                );
            }
        }
        let time = self.window().slide("time", kernel, steps)?;
        let geometry = RowGeometry { batch, channels, time, request: self };
        require_tensor("input", input)?;
        require_tensor("output", &geometry.output_shape())?;
        Ok(geometry)
    }
}

impl RowGeometry {
    /// Items in the batch; 1 for an unbatched input.
    pub fn batch(&self) -> usize {
        self.batch.unwrap_or(1)
    }

    /// Channels, each with its own kernel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// How the kernel slides.
    pub fn time(&self) -> Axis {
        self.time
    }

    /// Whether tensors are `[batch, channels, time]` and not `[batch, time, channels]`.
    pub fn channels_first(&self) -> bool {
        self.request.channels_first
    }

    /// Applied to the result.
    pub fn activation(&self) -> Activation {
        self.request.activation
    }

    /// Whether items have lengths of their own.
    pub fn is_ragged(&self) -> bool {
        self.request.lengths.is_some()
    }

    /// The input and output steps of `item`. Later inputs are never read, and later outputs are 0.
    pub fn item_lens(&self, item: usize) -> [usize; 2] {
        match &self.request.lengths {
            Some(lens) => [lens[item], self.request.output_len(self.time.kernel, lens[item])],
            None => [self.time.input, self.time.output],
        }
    }

    /// With the caller's rank and layout.
    pub fn input_shape(&self) -> Vec<usize> {
        self.shape(self.time.input)
    }

    /// With the caller's rank and layout.
    pub fn output_shape(&self) -> Vec<usize> {
        self.shape(self.time.output)
    }

    /// Entries of the weight.
    pub fn weight_len(&self) -> usize {
        self.channels * self.time.kernel
    }

    fn shape(&self, steps: usize) -> Vec<usize> {
        let item =
            if self.channels_first() { [self.channels, steps] } else { [steps, self.channels] };
        self.batch.into_iter().chain(item).collect()
    }
}

impl fmt::Display for RowGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} * {} -> {:?}", self.input_shape(), self.time.kernel, self.output_shape())
    }
}
