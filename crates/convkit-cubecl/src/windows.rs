//! Windows that slide over an image: which entries a window holds, and which windows hold an entry.
//!
//! Coordinates wrap, so one in the padding before an axis is past its end too.

use convkit_geometry::Axis;
use cubecl::prelude::*;

use crate::argument::kernel_argument;

kernel_argument! {
    /// An [`Axis`].
    Slide as SlideLaunch {
        input: u32,
        output: u32,
        kernel: u32,
        stride: u32,
        dilation: u32,
        pad_before: u32,
        /// From one tap that reads an input to the next that does.
        tap_step: u32,
        /// Back from the window of the one to that of the next.
        window_step: u32,
    }
}

impl Slide {
    pub(crate) fn new(axis: Axis) -> Self {
        let [tap_step, window_step] = axis.tap_and_output_steps();
        Self {
            input: axis.input as u32,
            output: axis.output as u32,
            kernel: axis.kernel as u32,
            stride: axis.stride as u32,
            dilation: axis.dilation as u32,
            pad_before: axis.pad_before as u32,
            tap_step: tap_step as u32,
            window_step: window_step as u32,
        }
    }
}

kernel_argument! {
    /// Depth, height and width.
    Axes as AxesLaunch {
        z: Slide,
        y: Slide,
        x: Slide,
    }
}

impl Axes {
    pub(crate) fn new(axes: [Axis; 3]) -> Self {
        let [z, y, x] = axes.map(Slide::new);
        Self { z, y, x }
    }
}

/// Entries in one plane of the image.
#[cube]
pub(crate) fn entry_count(axes: Axes) -> u32 {
    axes.z.input * axes.y.input * axes.x.input
}

/// Windows over one plane.
#[cube]
pub(crate) fn window_count(axes: Axes) -> u32 {
    axes.z.output * axes.y.output * axes.x.output
}

/// Taps of one window.
#[cube]
pub(crate) fn tap_count(axes: Axes) -> u32 {
    axes.z.kernel * axes.y.kernel * axes.x.kernel
}

/// The z, y and x that a window's first tap reads.
#[cube]
pub(crate) fn window_origin(axes: Axes, window: u32) -> (u32, u32, u32) {
    let row = window / axes.x.output;
    (
        row / axes.y.output * axes.z.stride - axes.z.pad_before,
        row % axes.y.output * axes.y.stride - axes.y.pad_before,
        window % axes.x.output * axes.x.stride - axes.x.pad_before,
    )
}

/// The windows that hold one position of an axis.
///
/// The `i`th of them, last first, is `window - i * window_step`, by its tap `tap + i * tap_step`.
#[derive(CubeType, Clone, Copy)]
pub(crate) struct Cover {
    pub count: u32,
    pub tap: u32,
    pub window: u32,
}

#[cube]
fn cover(axis: Slide, position: u32) -> Cover {
    let padded = position + axis.pad_before;
    let last_start = (axis.output - 1) * axis.stride;
    let end = axis.kernel.min(padded / axis.dilation + 1);
    let mut tap = (padded.max(last_start) - last_start).div_ceil(axis.dilation);
    if axis.dilation == 1 {
        tap += (padded - tap) % axis.stride;
    } else {
        while tap < end && tap * axis.dilation % axis.stride != padded % axis.stride {
            tap += 1;
        }
    }
    Cover {
        count: (end.max(tap) - tap).div_ceil(axis.tap_step),
        tap,
        window: (padded - tap * axis.dilation) / axis.stride,
    }
}

/// The windows that hold an entry of a plane, along z, y and x.
#[cube]
pub(crate) fn covers(axes: Axes, entry: u32) -> (Cover, Cover, Cover) {
    let row = entry / axes.x.input;
    (
        cover(axes.z, row / axes.y.input),
        cover(axes.y, row % axes.y.input),
        cover(axes.x, entry % axes.x.input),
    )
}
