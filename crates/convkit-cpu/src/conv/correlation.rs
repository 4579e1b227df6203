//! The forward pass and the input gradient as one gather.
//!
//! Along each axis, result position `cell * phases + phase` sums source positions
//! `cell * step + offset` over the taps of its phase. Forward there is one phase. The input
//! gradient of a strided convolution has one phase for each remainder by the stride, each with only
//! the taps that reach it, so nothing is scattered and no inserted zero is multiplied.

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};

/// A value for each of batch, depth, height and width.
pub(super) type Dims = [usize; 4];

#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// Position in the kernel.
    pub index: usize,
    pub offset: isize,
}

pub(super) struct Line {
    pub source_len: usize,
    pub result_len: usize,
    pub kernel: usize,
    pub step: usize,
    pub phases: Vec<Vec<Tap>>,
}

impl Line {
    fn forward(axis: Axis) -> Self {
        let taps = (0..axis.kernel).map(|index| Tap { index, offset: axis.tap_offset(index) });
        Self {
            source_len: axis.input,
            result_len: axis.output,
            kernel: axis.kernel,
            step: axis.stride,
            phases: vec![taps.collect()],
        }
    }

    fn adjoint(axis: Axis) -> Self {
        let mut phases = vec![Vec::new(); axis.stride.min(axis.input)];
        for index in 0..axis.kernel {
            let reach = axis.tap_offset(index);
            let stride = axis.stride as isize;
            if let Some(taps) = phases.get_mut(reach.rem_euclid(stride) as usize) {
                taps.push(Tap { index, offset: -reach.div_euclid(stride) });
            }
        }
        Self {
            source_len: axis.output,
            result_len: axis.input,
            kernel: axis.kernel,
            step: 1,
            phases,
        }
    }
}

pub(super) struct Correlation {
    pub lines: [Line; 4],
    pub groups: usize,
    /// Channels that one group sums over.
    pub source_channels: usize,
    /// Channels that one group produces.
    pub result_channels: usize,
    pub taps: usize,
    /// Weights from one source channel to the next.
    pub source_weight_pitch: usize,
    /// Weights from one result channel to the next.
    pub result_weight_pitch: usize,
    pub multiply_adds: f64,
}

impl Correlation {
    /// The weight gradient walks the same windows as the forward pass.
    pub(super) fn new(geometry: &ConvGeometry, pass: Pass) -> Self {
        let [depth, height, width] = match geometry.is_pointwise() {
            true => [1, 1, geometry.input_volume()].map(Axis::identity),
            false => geometry.axes(),
        };
        let axes = [Axis::identity(geometry.batch()), depth, height, width];
        let taps = geometry.taps();
        let inputs = (geometry.group_inputs(), taps);
        let outputs = (geometry.group_outputs(), geometry.group_inputs() * taps);
        let (lines, source, result) = match pass {
            Pass::InputGrad => (axes.map(Line::adjoint), outputs, inputs),
            Pass::Forward | Pass::WeightGrad => (axes.map(Line::forward), inputs, outputs),
        };
        Self {
            lines,
            groups: geometry.groups(),
            source_channels: source.0,
            result_channels: result.0,
            taps,
            source_weight_pitch: source.1,
            result_weight_pitch: result.1,
            multiply_adds: geometry.multiply_adds(),
        }
    }

    pub(super) fn dims(&self, of: impl Fn(&Line) -> usize) -> Dims {
        self.lines.each_ref().map(of)
    }

    pub(super) fn cells(&self) -> Dims {
        self.dims(|line| line.result_len.div_ceil(line.phases.len()))
    }

    pub(super) fn phases(&self) -> Dims {
        self.dims(|line| line.phases.len())
    }

    pub(super) fn source(&self) -> Layout {
        Layout::new(self.dims(|line| line.source_len), self.groups * self.source_channels)
    }

    pub(super) fn result(&self) -> Layout {
        Layout::new(self.dims(|line| line.result_len), self.groups * self.result_channels)
    }

    /// Where the kernel that joins two channels of a group starts in the weight.
    pub(super) fn kernel_start(&self, group: usize, source: usize, result: usize) -> usize {
        group * self.source_channels * self.result_channels * self.taps
            + source * self.source_weight_pitch
            + result * self.result_weight_pitch
    }
}

/// Where a tensor keeps its positions and channels.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub lens: Dims,
    pub pitches: Dims,
    pub channel_pitch: usize,
}

impl Layout {
    fn new(lens: Dims, channels: usize) -> Self {
        let mut pitches = dense_pitches(lens);
        let channel_pitch = pitches[0];
        pitches[0] *= channels;
        Self { lens, pitches, channel_pitch }
    }
}

pub(super) fn volume(dims: Dims) -> usize {
    dims.iter().product()
}

pub(super) fn dense_pitches([_, depth, height, width]: Dims) -> Dims {
    [depth * height * width, height * width, width, 1]
}

pub(super) fn dot(a: Dims, b: Dims) -> usize {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Every point of a box in row-major order.
pub(super) fn points(dims: Dims) -> impl Iterator<Item = Dims> {
    let mut next = [0; 4];
    (0..volume(dims)).map(move |_| {
        let point = next;
        for axis in (0..4).rev() {
            next[axis] += 1;
            if next[axis] < dims[axis] {
                break;
            }
            next[axis] = 0;
        }
        point
    })
}

/// The first point of every row of a box.
pub(super) fn rows([batch, depth, height, _]: Dims) -> impl Iterator<Item = Dims> {
    points([batch, depth, height, 1])
}
