//! Windows that slide over an image: which entries a window holds, and which windows hold an entry.
//!
//! Coordinates wrap, so one in the padding before an axis is past its end too.

use convkit_geometry::Axis;
use cubecl::prelude::*;

use crate::argument::kernel_argument;
use crate::levels::{Levels, Runs};
use crate::wide_divisor::{WideDivisor, div_rem, quotient, remainder};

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
    /// The numbers of a [`Slide`] that kernels divide by.
    Divisors as DivisorsLaunch {
        input: WideDivisor,
        output: WideDivisor,
        stride: WideDivisor,
        dilation: WideDivisor,
        tap_step: WideDivisor,
    }
}

impl Divisors {
    fn new(axis: Axis) -> Self {
        let [tap_step, _] = axis.tap_and_output_steps();
        // An empty axis has no position to divide.
        let [input, output, stride, dilation, tap_step] =
            [axis.input, axis.output, axis.stride, axis.dilation, tap_step]
                .map(|value| WideDivisor::new(value.max(1)));
        Self { input, output, stride, dilation, tap_step }
    }
}

kernel_argument! {
    /// Depth, height and width.
    Axes as AxesLaunch {
        z: Slide,
        y: Slide,
        x: Slide,
        by_z: Divisors,
        by_y: Divisors,
        by_x: Divisors,
    }
}

impl Axes {
    pub(crate) fn new(axes: [Axis; 3]) -> Self {
        let [z, y, x] = axes.map(Slide::new);
        let [by_z, by_y, by_x] = axes.map(Divisors::new);
        Self { z, y, x, by_z, by_y, by_x }
    }
}

/// For a sum over the windows that hold an entry, in an image of any size.
pub(crate) fn cover_levels(axes: [Axis; 3]) -> Levels {
    let most_windows = |axis: &Axis| {
        let [tap_step, _] = axis.tap_and_output_steps();
        axis.kernel.div_ceil(tap_step)
    };
    Runs::LONG.levels(axes.iter().map(most_windows).product(), 1)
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
    let (row, x) = div_rem(window, axes.by_x.output);
    let (z, y) = div_rem(row, axes.by_y.output);
    (
        z * axes.z.stride - axes.z.pad_before,
        y * axes.y.stride - axes.y.pad_before,
        x * axes.x.stride - axes.x.pad_before,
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

/// The multiples of `step` that are below `end`, 0 among them.
#[cube]
fn steps_below(end: u32, step: WideDivisor) -> u32 {
    select(end == 0, 0u32, quotient(end - 1, step) + 1)
}

#[cube]
fn cover(axis: Slide, by: Divisors, position: u32) -> Cover {
    let padded = position + axis.pad_before;
    let last_start = (axis.output - 1) * axis.stride;
    let end = axis.kernel.min(quotient(padded, by.dilation) + 1);
    let mut tap = steps_below(padded.max(last_start) - last_start, by.dilation);
    if axis.dilation == 1 {
        tap += remainder(padded - tap, by.stride);
    } else {
        while tap < end && remainder(padded - tap * axis.dilation, by.stride) != 0 {
            tap += 1;
        }
    }
    Cover {
        count: steps_below(end.max(tap) - tap, by.tap_step),
        tap,
        window: quotient(padded - tap * axis.dilation, by.stride),
    }
}

/// The windows that hold an entry of a plane, along z, y and x.
#[cube]
pub(crate) fn covers(axes: Axes, entry: u32) -> (Cover, Cover, Cover) {
    let (row, x) = div_rem(entry, axes.by_x.input);
    let (z, y) = div_rem(row, axes.by_y.input);
    (cover(axes.z, axes.by_z, z), cover(axes.y, axes.by_y, y), cover(axes.x, axes.by_x, x))
}
