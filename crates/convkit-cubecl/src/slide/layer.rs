//! A depthwise or row convolution, and each of its passes as an undilated filter.

use convkit_geometry::Axis;
use convkit_geometry::conv::ConvGeometry;
use convkit_geometry::row::RowGeometry;

use super::stencil::{Stencil, Taps};

/// Beyond this, a strip's window no longer fits in registers.
const LONGEST_STRIDE: usize = 8;

/// A convolution in which each channel is filtered by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    batch: usize,
    channels: usize,
    is_channels_last: bool,
    axes: [Axis; 3],
    /// Positions of the axes after x that are only copied through, if there are such axes.
    inner: Option<usize>,
}

impl Layer {
    pub(crate) fn of_rows(geometry: &RowGeometry) -> Self {
        Self {
            batch: geometry.batch(),
            channels: geometry.channels(),
            is_channels_last: !geometry.channels_first(),
            axes: [Axis::identity(1), Axis::identity(1), geometry.time()],
            inner: None,
        }
    }

    /// Nothing unless each group has one input and one output.
    pub(super) fn of_conv(geometry: &ConvGeometry) -> Option<Self> {
        if geometry.group_inputs() != 1 || geometry.group_outputs() != 1 {
            return None;
        }
        let (axes, inner) = with_taps_along_x(geometry.axes());
        let (batch, channels) = (geometry.batch(), geometry.groups());
        Some(Self { batch, channels, is_channels_last: false, axes, inner })
    }

    /// From the input to the output, or if `transposed` from the one's gradient to the other's.
    pub(super) fn pass(&self, transposed: bool) -> Option<Pass> {
        let [z, y, x] = self.axes;
        let lines @ [z, y, x] = [
            Line::new(z, 1, transposed)?,
            Line::new(y, 1, transposed)?,
            Line::new(x, self.inner.unwrap_or(1), transposed)?,
        ];
        let stencil = Stencil {
            z: z.taps,
            y: y.taps,
            x: x.taps,
            is_phased: x.step > 1 || self.inner.is_some(),
            is_channels_last: self.is_channels_last,
        };
        Some(Pass { batch: self.batch, channels: self.channels, lines, stencil })
    }
}

/// Makes the last axis that has taps x, since that is where the window slides.
fn with_taps_along_x(axes: [Axis; 3]) -> ([Axis; 3], Option<usize>) {
    let none = Axis::identity(1);
    let [z, y, x] = axes;
    match axes.map(|axis| axis.is_identity()) {
        [_, _, false] => (axes, None),
        [_, false, true] => ([none, z, y], Some(x.input)),
        [false, true, true] => ([none, none, z], Some(y.input * x.input)),
        [true, true, true] => ([none, none, Axis::identity(z.input * y.input * x.input)], None),
    }
}

/// A filter from a source tensor to a result tensor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub batch: usize,
    pub channels: usize,
    pub lines: [Line; 3],
    pub stencil: Stencil,
}

/// One axis of a pass. In both tensors, entry `i` of a phase lies at `origin + phase + i * step`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub taps: Taps,
    pub step: usize,
    pub source: Span,
    pub result: Span,
}

/// One axis of a tensor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub len: usize,
    /// From here on, it takes no part.
    pub end: usize,
    pub origin: i64,
}

impl Span {
    fn whole(len: usize, origin: i64) -> Self {
        Self { len, end: len, origin }
    }
}

impl Line {
    /// Each of `inner` neighbouring positions becomes a phase.
    fn new(axis: Axis, inner: usize, transposed: bool) -> Option<Self> {
        let Axis { kernel: count, stride, pad_before, .. } = axis;
        let dilation = if count > 1 { axis.dilation } else { 1 };
        if stride > LONGEST_STRIDE || (stride > 1 && dilation > 1) {
            return None;
        }
        let step = i32::try_from(dilation.checked_mul(inner)?).ok()? as usize;
        let positions = |count: usize| count as i64 * inner as i64;
        let (input, output) = (axis.input * inner, axis.output * inner);
        if !transposed {
            let end = axis.inputs_read(axis.output).min(axis.input) * inner;
            return Some(Self {
                taps: Taps { count, down: stride, up: 1 },
                step,
                source: Span { len: input, end, origin: -positions(pad_before) },
                result: Span::whole(output, 0),
            });
        }
        // The results start where a window does, so that every strip meets the same taps.
        let windows_before = ((count - 1) / stride) as i64;
        Some(Self {
            taps: Taps { count, down: 1, up: stride },
            step,
            source: Span::whole(
                output,
                positions(pad_before / stride) - windows_before * step as i64,
            ),
            result: Span::whole(input, -positions(pad_before % stride)),
        })
    }

    /// Those that have a result.
    pub(super) fn phases(&self) -> usize {
        self.step.min(self.result.len)
    }

    /// Of the longest phase.
    pub(super) fn results(&self) -> usize {
        (self.result.len as i64 - self.result.origin).cast_unsigned().div_ceil(self.step as u64)
            as usize
    }
}
