//! How a dense operator's windows slide, whatever it does with them.

use convkit_geometry::Window;

/// Zeros around each of `N` spatial axes. A transposed convolution crops this many outputs instead.
///
/// `[usize; N]` converts to the same amount on both sides, and `[(usize, usize); N]` to `Explicit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Padding<const N: usize> {
    /// None.
    Valid,
    /// As much as makes the output `ceil(input / stride)` long, or `input * stride` for a
    /// transposed convolution. If the total is odd, the end of the axis gets one more than its start.
    Same,
    /// The amounts before and after each axis.
    Explicit([(usize, usize); N]),
}

impl<const N: usize> From<[usize; N]> for Padding<N> {
    fn from(amounts: [usize; N]) -> Self {
        Self::Explicit(amounts.map(|amount| (amount, amount)))
    }
}

impl<const N: usize> From<[(usize, usize); N]> for Padding<N> {
    fn from(amounts: [(usize, usize); N]) -> Self {
        Self::Explicit(amounts)
    }
}

/// The options that every dense operator with windows has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sliding<const N: usize> {
    pub stride: [usize; N],
    pub dilation: [usize; N],
    pub padding: Padding<N>,
}

impl<const N: usize> Default for Sliding<N> {
    fn default() -> Self {
        Self { stride: [1; N], dilation: [1; N], padding: Padding::Valid }
    }
}

impl<const N: usize> Sliding<N> {
    pub(crate) fn windows(&self) -> Vec<Window> {
        use convkit_geometry::Padding::{Explicit, Same};
        let window = |axis: usize| Window {
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            padding: match self.padding {
                Padding::Valid => Explicit(0, 0),
                Padding::Same => Same,
                Padding::Explicit(amounts) => Explicit(amounts[axis].0, amounts[axis].1),
            },
        };
        (0..N).map(window).collect()
    }
}

/// The builders of options that have a `sliding` field.
macro_rules! sliding_builders {
    () => {
        /// Sets the step between neighbouring windows.
        #[must_use]
        pub fn with_stride(mut self, stride: [usize; N]) -> Self {
            self.sliding.stride = stride;
            self
        }

        /// Sets the step between neighbouring taps.
        #[must_use]
        pub fn with_dilation(mut self, dilation: [usize; N]) -> Self {
            self.sliding.dilation = dilation;
            self
        }

        /// Sets the [`Padding`](crate::ops::Padding).
        #[must_use]
        pub fn with_padding(mut self, padding: impl Into<$crate::sliding::Padding<N>>) -> Self {
            self.sliding.padding = padding.into();
            self
        }
    };
}
pub(crate) use sliding_builders;
