//! One axis of one phase, as a plain correlation.
//!
//! A strided convolution's input gradient falls into phases by the remainder of a position. Each takes
//! only the taps that land on it, last first, so no inserted zero is multiplied.

use cubecl::prelude::*;

use crate::windows::Slide;

/// Result `r` reads the image at `origin + r * stride + t * dilation`, for each of its taps `t`.
#[derive(CubeType, Clone, Copy)]
pub(super) struct Line {
    pub results: u32,
    pub taps: u32,
    pub image_len: u32,
    /// Of the whole result, with every phase.
    pub result_len: u32,
    origin: u32,
    stride: u32,
    dilation: u32,
    first_tap: u32,
    tap_step: u32,
    first_result: u32,
    result_step: u32,
}

#[cube]
impl Line {
    pub(super) fn forward(axis: Slide) -> Line {
        Line {
            results: axis.output,
            taps: axis.kernel,
            image_len: axis.input,
            result_len: axis.output,
            origin: 0u32 - axis.pad_before,
            stride: axis.stride,
            dilation: axis.dilation,
            first_tap: 0u32,
            tap_step: 1u32,
            first_result: 0u32,
            result_step: 1u32,
        }
    }

    pub(super) fn transposed(axis: Slide, phase: u32) -> Line {
        let padded = phase + axis.pad_before;
        // The first tap that lands on this phase, or the kernel's end if none does.
        let mut tap = 0u32;
        while tap < axis.kernel && tap * axis.dilation % axis.stride != padded % axis.stride {
            tap += 1;
        }
        let taps = (axis.kernel - tap).div_ceil(axis.tap_step);
        let last_tap = tap + (taps - 1) * axis.tap_step;
        Line {
            results: (axis.input - phase).div_ceil(axis.stride),
            taps,
            image_len: axis.output,
            result_len: axis.input,
            origin: padded / axis.stride - last_tap * axis.dilation / axis.stride,
            stride: 1u32,
            dilation: axis.window_step,
            first_tap: last_tap,
            tap_step: 0u32 - axis.tap_step,
            first_result: phase,
            result_step: axis.stride,
        }
    }

    /// It wraps, so a place in the padding before the image is past its end too.
    pub(super) fn image_at(&self, result: u32, tap: u32) -> u32 {
        self.origin + result * self.stride + tap * self.dilation
    }

    pub(super) fn kernel_at(&self, tap: u32) -> u32 {
        self.first_tap + tap * self.tap_step
    }

    pub(super) fn result_at(&self, result: u32) -> u32 {
        self.first_result + result * self.result_step
    }
}
