//! One pass of a convolution, as the halo kernels see it.

use convkit_geometry::Axis;
use convkit_geometry::conv::ConvGeometry;

use crate::block::Machine;
use crate::context::Context;
use crate::tap_window::Filter;

#[derive(Clone, Copy, Debug)]
pub(super) struct Layer {
    /// Those of the convolution itself, with the longest runs of memory last.
    pub axes: [Axis; 3],
    /// Whether this is the input's gradient, which reads the output's and swaps the channels.
    pub transposed: bool,
    pub batch: usize,
    pub groups: usize,
    /// Channels of the result, in a group.
    pub rows: usize,
    /// Channels of the image that is read, in a group.
    pub channels: usize,
    pub machine: Machine,
}

impl Layer {
    pub(super) fn new(geometry: &ConvGeometry, transposed: bool, context: &Context) -> Self {
        let inputs = geometry.group_inputs();
        let outputs = geometry.group_outputs();
        let [channels, rows] = if transposed { [outputs, inputs] } else { [inputs, outputs] };
        Self {
            axes: squeezed(geometry.axes()),
            transposed,
            batch: geometry.batch(),
            groups: geometry.groups(),
            rows,
            channels,
            machine: Machine::new([inputs, outputs], context),
        }
    }

    pub(super) fn kernel_name(self) -> &'static str {
        if self.machine.matrices.is_some() { "HaloMatrices" } else { "Halo" }
    }

    pub(super) fn taps(self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Whether the kernel moves along the last axis only.
    pub(super) fn is_line(self) -> bool {
        self.axes[..2].iter().all(|axis| axis.kernel == 1 && axis.stride == 1)
    }

    /// Along the last two axes.
    pub(super) fn filters(self) -> [Filter; 2] {
        [self.axes[1], self.axes[2]].map(|axis| self.filter(axis))
    }

    fn filter(self, axis: Axis) -> Filter {
        if !self.transposed {
            return Filter { taps: axis.kernel, stride: axis.stride, dilation: axis.dilation };
        }
        let [tap_step, dilation] = axis.tap_and_output_steps();
        // Otherwise some phases have one tap more than others, and no longer window divides both.
        let taps = if axis.kernel.is_multiple_of(tap_step) { axis.kernel / tap_step } else { 1 };
        Filter { taps, stride: 1, dilation }
    }

    /// Along each axis. An input's gradient has one for each remainder of the stride.
    pub(super) fn phases(self) -> [usize; 3] {
        self.axes.map(|axis| if self.transposed { axis.stride.min(axis.input) } else { 1 })
    }

    /// The positions along each axis, in the phase that has the most.
    pub(super) fn phase_results(self) -> [usize; 3] {
        self.axes.map(|axis| match self.transposed {
            true => axis.input.div_ceil(axis.stride),
            false => axis.output,
        })
    }

    /// The taps of the phase that has the most.
    pub(super) fn phase_taps(self) -> usize {
        let taps = |axis: Axis| match self.transposed {
            true => axis.kernel.div_ceil(axis.tap_and_output_steps()[0]),
            false => axis.kernel,
        };
        self.axes.into_iter().map(taps).product()
    }
}

/// Joins neighbouring axes that the kernel only copies through, and drops those of one entry.
fn squeezed(axes: [Axis; 3]) -> [Axis; 3] {
    let mut kept = [Axis::identity(1); 3];
    for axis in axes {
        let last = kept[2];
        if axis.is_identity() && last.is_identity() {
            kept[2] = Axis::identity(last.input * axis.input);
        } else if !axis.is_identity() || axis.input > 1 {
            kept = [kept[1], last, axis];
        }
    }
    kept
}
