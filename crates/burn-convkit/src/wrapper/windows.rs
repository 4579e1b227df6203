//! Burn's windows, as our requests.

use burn::tensor::Shape;
use burn::tensor::ops::conv::calculate_pool_output_size;
use convkit_geometry::pool::PoolRequest;
use convkit_geometry::{Axis, Padding, SlidingWindows, Window};

/// Burn pads both ends of an axis alike.
pub(super) fn windows<const N: usize>(
    stride: [usize; N],
    padding: [usize; N],
    dilation: [usize; N],
) -> Vec<Window> {
    let window = |axis: usize| Window {
        stride: stride[axis],
        dilation: dilation[axis],
        padding: Padding::Explicit(padding[axis], padding[axis]),
    };
    (0..N).map(window).collect()
}

/// The options of one of Burn's pools.
pub(super) struct Pool(pub PoolRequest);

impl Pool {
    pub(super) fn new<const N: usize>(
        kernel: [usize; N],
        stride: [usize; N],
        padding: [usize; N],
        dilation: [usize; N],
        ceil_mode: bool,
    ) -> Self {
        let windows = windows(stride, padding, dilation);
        Self(PoolRequest { operator: "pool", kernel: kernel.to_vec(), windows, ceil_mode })
    }

    /// Of one axis.
    pub(super) fn line(
        kernel: usize,
        stride: usize,
        padding: usize,
        dilation: usize,
        ceil_mode: bool,
    ) -> Self {
        Self::new([kernel], [stride], [padding], [dilation], ceil_mode)
    }

    /// The windows over `image`, if Burn has the same ones. In `ceil_mode`, it also keeps a last window
    /// that starts after the input. And its backends disagree on a window that holds only padding.
    pub(super) fn geometry(&self, image: &Shape) -> Option<SlidingWindows> {
        let geometry = self.0.geometry(image).ok()?;
        let is_burns = geometry.axes().iter().all(|axis| {
            let reach = (axis.kernel - 1) * axis.dilation + 1;
            let burns_output = || {
                let Axis { kernel, stride, pad_before, dilation, input, .. } = *axis;
                let ceil_mode = self.0.ceil_mode;
                calculate_pool_output_size(kernel, stride, pad_before, dilation, input, ceil_mode)
            };
            axis.pad_before < reach
                && reach <= axis.input + 2 * axis.pad_before
                && axis.output == burns_output()
        });
        is_burns.then_some(geometry)
    }
}
