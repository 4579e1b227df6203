//! How a kernel slides along one axis.

use std::ops::Range;

use crate::error::{Problem, require};
use crate::limits::MAX_AXIS_LENGTH;

pub(crate) const AXIS_NAMES: [&str; 3] = ["depth", "height", "width"];

/// The names of `rank` spatial axes.
pub(crate) fn axis_names(rank: usize) -> Result<&'static [&'static str], Problem> {
    require!((1..=3).contains(&rank), Rank, "{rank} spatial axes were given; 1 to 3 are supported");
    Ok(&AXIS_NAMES[3 - rank..])
}

/// Zeros added around one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// As many as make the output `ceil(input / stride)` long; an odd one goes after.
    Same,
    /// This many before and after.
    Explicit(usize, usize),
}

/// A caller's options for one axis, not yet validated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Input steps between neighbouring outputs.
    pub stride: usize,
    /// Input steps between neighbouring taps.
    pub dilation: usize,
    /// Zeros around the input.
    pub padding: Padding,
}

/// One axis of a convolution: tap `k` of output `o` reads input
/// `o * stride + k * dilation - pad_before`, and zero outside the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    /// Length of the input.
    pub input: usize,
    /// Length of the output.
    pub output: usize,
    /// Number of taps.
    pub kernel: usize,
    /// Input steps between neighbouring outputs.
    pub stride: usize,
    /// Input steps between neighbouring taps.
    pub dilation: usize,
    /// Zeros before the input. Those after it follow from `output`.
    pub pad_before: usize,
}

impl Axis {
    /// An axis that is copied through.
    pub const fn identity(len: usize) -> Self {
        Self { input: len, output: len, kernel: 1, stride: 1, dilation: 1, pad_before: 0 }
    }

    /// Whether each output reads only the input at its own position.
    pub fn is_identity(&self) -> bool {
        (self.kernel, self.stride, self.pad_before, self.output) == (1, 1, 0, self.input)
    }

    /// The input position that `tap` reads for output 0.
    pub fn tap_offset(&self, tap: usize) -> isize {
        (tap * self.dilation) as isize - self.pad_before as isize
    }

    /// From one tap that reads an input to the next that does, and back between their outputs.
    pub fn tap_and_output_steps(&self) -> [usize; 2] {
        let mut divisor = self.stride;
        let mut rest = self.dilation;
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        [self.stride / divisor, self.dilation / divisor]
    }

    /// The end of the last of the first `outputs` windows.
    pub fn inputs_read(&self, outputs: usize) -> usize {
        let end = |last: usize| last * self.stride + (self.kernel - 1) * self.dilation + 1;
        outputs.checked_sub(1).map_or(0, end).saturating_sub(self.pad_before)
    }

    /// The outputs whose `tap` reads one of `inputs`.
    pub fn outputs_reading(&self, tap: usize, inputs: &Range<usize>) -> Range<usize> {
        let first_from = |input: usize| {
            let distance = (input + self.pad_before).saturating_sub(tap * self.dilation);
            distance.div_ceil(self.stride).min(self.output)
        };
        first_from(inputs.start)..first_from(inputs.end)
    }

    /// The input that `tap` of `output` reads, which must not be padding before the axis.
    pub fn input_at(&self, tap: usize, output: usize) -> usize {
        output * self.stride + tap * self.dilation - self.pad_before
    }

    /// A bound on the number of windows that hold any one input.
    pub fn most_coverage(&self) -> usize {
        let [tap_step, _] = self.tap_and_output_steps();
        self.kernel.div_ceil(tap_step).min(self.output)
    }

    /// How many windows hold each of `inputs`.
    pub fn coverage(&self, inputs: &Range<usize>) -> Vec<u32> {
        let mut counts = vec![0; inputs.len()];
        for tap in 0..self.kernel {
            for output in self.outputs_reading(tap, inputs) {
                counts[self.input_at(tap, output) - inputs.start] += 1;
            }
        }
        counts
    }
}

impl Window {
    /// The inputs from the first tap to the last, once the options are known to make sense.
    pub(crate) fn reach(&self, name: &str, kernel: usize) -> Result<usize, Problem> {
        for (option, value) in
            [("kernel size", kernel), ("stride", self.stride), ("dilation", self.dilation)]
        {
            require!(
                (1..=MAX_AXIS_LENGTH).contains(&value),
                InvalidOption,
                "the {option} along {name} is {value}; it must be from 1 to {MAX_AXIS_LENGTH}"
            );
        }
        let reach = (kernel - 1).saturating_mul(self.dilation).saturating_add(1);
        within_limit("dilated kernel", name, reach)
    }

    /// The padding before and after `input` positions. The sizes must be known to be valid.
    pub fn amounts(&self, kernel: usize, input: usize) -> (usize, usize) {
        match self.padding {
            Padding::Explicit(before, after) => (before, after),
            Padding::Same => {
                let last_start = (input - 1) / self.stride * self.stride;
                let end = last_start + (kernel - 1) * self.dilation + 1;
                let total = end.saturating_sub(input);
                (total / 2, total.div_ceil(2))
            }
        }
    }

    /// The axis of a convolution over `input` positions.
    pub(crate) fn slide(&self, name: &str, kernel: usize, input: usize) -> Result<Axis, Problem> {
        let reach = self.reach(name, kernel)?;
        require_length(name, input)?;
        let (before, after) = self.amounts(kernel, input);
        let padded =
            within_limit("padded input", name, input.saturating_add(before).saturating_add(after))?;
        require!(
            reach <= padded,
            NoOutput,
            "along {name} the kernel spans {reach} (size {kernel}, dilation {}) but the padded input \
             is only {padded} long ({before} + {input} + {after}); it must be at least {reach}",
            self.dilation
        );
        Ok(self.axis(kernel, input, (padded - reach) / self.stride + 1, before))
    }

    /// The axis of the convolution whose adjoint spreads `len` positions, with `extra` appended.
    ///
    /// `Same` crops that to `len * stride`, as ONNX's `SAME_UPPER` does.
    pub(crate) fn spread(
        &self,
        name: &str,
        kernel: usize,
        len: usize,
        extra: usize,
    ) -> Result<Axis, Problem> {
        let reach = self.reach(name, kernel)?;
        require_length(name, len)?;
        let last_start = (len - 1).saturating_mul(self.stride);
        // From the start of the last window to the end of the uncropped output.
        let tail = match self.padding {
            Padding::Same => reach.saturating_add(extra).max(self.stride),
            Padding::Explicit(..) => reach.saturating_add(extra),
        };
        let full = within_limit("uncropped output", name, last_start.saturating_add(tail))?;
        let (before, after) = match self.padding {
            Padding::Explicit(before, after) => (before, after),
            Padding::Same => ((tail - self.stride) / 2, (tail - self.stride).div_ceil(2)),
        };
        require!(
            before.saturating_add(after) < full,
            NoOutput,
            "along {name} the padding ({before} + {after}) removes all {full} outputs; \
             it must total less than {full}"
        );
        Ok(self.axis(kernel, full - before - after, len, before))
    }

    fn axis(&self, kernel: usize, input: usize, output: usize, pad_before: usize) -> Axis {
        Axis { input, output, kernel, stride: self.stride, dilation: self.dilation, pad_before }
    }
}

pub(crate) fn require_length(name: &str, len: usize) -> Result<(), Problem> {
    require!(len > 0, EmptyAxis, "the input's {name} is 0; only the batch may be empty");
    within_limit("input", name, len).map(drop)
}

pub(crate) fn within_limit(what: &str, name: &str, len: usize) -> Result<usize, Problem> {
    require!(
        len <= MAX_AXIS_LENGTH,
        PastLimit,
        "along {name} the {what} is longer than the limit of {MAX_AXIS_LENGTH}"
    );
    Ok(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(stride: usize, dilation: usize) -> Window {
        Window { stride, dilation, padding: Padding::Same }
    }

    #[test]
    fn same_padding_divides_and_multiplies_the_length_by_the_stride() {
        for (kernel, stride, dilation) in [(3, 1, 1), (4, 1, 1), (3, 2, 3), (2, 3, 1), (1, 4, 2)] {
            for len in 1..12 {
                let window = same(stride, dilation);
                assert_eq!(window.slide("x", kernel, len).unwrap().output, len.div_ceil(stride));
                for extra in 0..4 {
                    assert_eq!(window.spread("x", kernel, len, extra).unwrap().input, len * stride);
                }
            }
        }
    }

    #[test]
    fn same_padding_puts_the_odd_zero_after() {
        assert_eq!(same(1, 1).slide("x", 4, 9).unwrap().pad_before, 1);
        assert_eq!(same(1, 3).slide("x", 3, 9).unwrap().pad_before, 3);
        assert_eq!(same(2, 1).slide("x", 3, 8).unwrap().pad_before, 0);
    }

    #[test]
    fn absurd_numbers_are_refused_without_wrapping() {
        let huge = Window { padding: Padding::Explicit(usize::MAX, 2), ..same(1, 1) };
        assert!(huge.slide("x", 3, 5).unwrap_err().text.contains("limit"));
        assert!(huge.spread("x", 3, 5, 0).unwrap_err().text.contains("removes all"));
        assert!(same(1, MAX_AXIS_LENGTH).slide("x", 3, 5).unwrap_err().text.contains("limit"));
        assert!(same(2, 1).spread("x", 3, 5, usize::MAX).unwrap_err().text.contains("limit"));
    }
}
