//! Which inputs each output reads along one axis.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How a resize finds the value between the input's entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum InterpolateMode {
    /// From `n` entries to `m`, output `i` is entry `i * n / m`, rounded down.
    #[default]
    Nearest,
    /// The entry under each output's centre: `(2 * i + 1) * n / (2 * m)`, rounded down.
    NearestExact,
    /// Linear along each axis: bilinear for images, and trilinear for volumes.
    Linear,
}

/// What a convolution reads beyond the ends of an axis. The examples pad `a b c` by 2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PaddingMode {
    /// `0 0 a b c 0 0`.
    #[default]
    Zeros,
    /// `c b a b c b a`. The padding must be shorter than the axis.
    Reflect,
    /// `a a a b c c c`.
    Replicate,
    /// `b c a b c a b`. The padding must be no longer than the axis.
    Circular,
}

/// The rule of one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are the options of their names")]
pub enum Sampling {
    /// Without a `scale`, the two lengths give it, and positions are found in whole numbers.
    Resize { mode: InterpolateMode, align_corners: bool, scale: Option<f64> },
    /// The mean of an equal share of the axis, widened to whole entries.
    Adaptive,
    /// The mean of a window. Its divisor counts the padding if `counts_padding`.
    Average { kernel: usize, stride: usize, padding: (usize, usize), counts_padding: bool },
    /// A copy that starts `before` entries early.
    Pad { mode: PaddingMode, before: usize },
}

/// One valid axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    /// The length of the input.
    pub input: usize,
    /// The length of the output.
    pub output: usize,
    /// What each output reads.
    pub sampling: Sampling,
}

/// The neighbouring inputs of one output.
pub(super) struct Reads {
    pub inputs: Range<usize>,
    /// Of the first input, and of each other one.
    pub weights: [f64; 2],
}

impl Reads {
    fn copy(input: usize) -> Self {
        Self::mean(input..input + 1, 1)
    }

    fn mean(inputs: Range<usize>, divisor: usize) -> Self {
        Self { inputs, weights: [1.0 / divisor.max(1) as f64; 2] }
    }
}

impl Line {
    /// Of an axis that the caller's tensor lacks.
    pub(super) const ABSENT: Self = Self { input: 1, output: 1, sampling: Sampling::Adaptive };

    /// Whether each output is the input at its own position.
    pub fn is_identity(&self) -> bool {
        let has_windows = matches!(
            self.sampling,
            Sampling::Average { kernel, padding, .. } if kernel > 1 || padding != (0, 0)
        );
        let has_scale = matches!(self.sampling, Sampling::Resize { scale: Some(_), .. });
        self.input == self.output && !has_windows && !has_scale
    }

    /// Whether the inputs of one output may differ in weight.
    pub(super) fn is_linear(&self) -> bool {
        matches!(self.sampling, Sampling::Resize { mode: InterpolateMode::Linear, .. })
    }

    /// Whether a later output may read an earlier input.
    pub(super) fn turns_back(&self) -> bool {
        matches!(
            self.sampling,
            Sampling::Pad { mode: PaddingMode::Reflect | PaddingMode::Circular, .. }
        )
    }

    pub(super) fn reads(&self, output: usize) -> Reads {
        match self.sampling {
            Sampling::Resize { mode, align_corners, scale } => match mode {
                InterpolateMode::Nearest => self.nearest(2 * output, scale),
                InterpolateMode::NearestExact => self.nearest(2 * output + 1, scale),
                InterpolateMode::Linear => self.linear(output, align_corners, scale),
            },
            Sampling::Adaptive => self.share(output),
            Sampling::Average { kernel, stride, padding, counts_padding } => {
                self.window(output * stride..output * stride + kernel, padding, counts_padding)
            }
            Sampling::Pad { mode, before } => self.padded(output as i64 - before as i64, mode),
        }
    }

    /// The entry under a point, which is counted in halves of an output.
    fn nearest(&self, halves: usize, scale: Option<f64>) -> Reads {
        let input = match scale {
            None => (halves as u64 * self.input as u64 / (2 * self.output as u64)) as usize,
            Some(scale) => (halves as f64 / (2.0 * scale)) as usize,
        };
        Reads::copy(input.min(self.input - 1))
    }

    fn linear(&self, output: usize, align_corners: bool, scale: Option<f64>) -> Reads {
        let [output, inputs, outputs] = [output, self.input, self.output].map(|len| len as u64);
        let divide =
            |above: u64, below: u64| (above / below, (above % below) as f64 / below as f64);
        let (first, fraction) = match (align_corners, scale) {
            (true, _) => divide(output * (inputs - 1), (outputs - 1).max(1)),
            (false, None) => {
                divide(((2 * output + 1) * inputs).saturating_sub(outputs), 2 * outputs)
            }
            (false, Some(scale)) => {
                let position = ((output as f64 + 0.5) / scale - 0.5).max(0.0);
                (position as u64, position.fract())
            }
        };
        let first = (first as usize).min(self.input - 1);
        // A weight of 0 would turn an infinite neighbour into NaN.
        if fraction == 0.0 || first == self.input - 1 {
            return Reads::copy(first);
        }
        Reads { inputs: first..first + 2, weights: [1.0 - fraction, fraction] }
    }

    fn share(&self, output: usize) -> Reads {
        let [output, inputs, outputs] = [output, self.input, self.output].map(|len| len as u64);
        let first = (output * inputs / outputs) as usize;
        let end = ((output + 1) * inputs).div_ceil(outputs) as usize;
        Reads::mean(first..end, end - first)
    }

    /// `window` counts from the start of the padding.
    fn window(
        &self,
        window: Range<usize>,
        (before, after): (usize, usize),
        counts_padding: bool,
    ) -> Reads {
        let unpadded = |position: usize| position.saturating_sub(before).min(self.input);
        let inputs = unpadded(window.start)..unpadded(window.end);
        // What a last window overhangs beyond the padding never counts.
        let with_padding = window.end.min(before + self.input + after).saturating_sub(window.start);
        let divisor = if counts_padding { with_padding } else { inputs.len() };
        Reads::mean(inputs, divisor)
    }

    /// `position` counts from the input's first entry.
    fn padded(&self, position: i64, mode: PaddingMode) -> Reads {
        let last = self.input as i64 - 1;
        let inside = position.clamp(0, last);
        let input = match mode {
            PaddingMode::Zeros if position < 0 => return Reads::mean(0..0, 1),
            PaddingMode::Zeros if position > last => return Reads::mean(self.input..self.input, 1),
            PaddingMode::Zeros | PaddingMode::Replicate => inside,
            PaddingMode::Reflect => 2 * inside - position,
            PaddingMode::Circular => position.rem_euclid(last + 1),
        };
        Reads::copy(input as usize)
    }
}
