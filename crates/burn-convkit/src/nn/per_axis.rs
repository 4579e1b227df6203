//! Burn's 1D layers hold a number where the others hold one for each axis.

/// An option of a layer with `N` spatial axes.
pub(super) trait PerAxis<T, const N: usize> {
    fn per_axis(self) -> [T; N];
}

impl PerAxis<usize, 1> for usize {
    fn per_axis(self) -> [usize; 1] {
        [self]
    }
}

impl PerAxis<f32, 1> for f32 {
    fn per_axis(self) -> [f32; 1] {
        [self]
    }
}

impl<T, const N: usize> PerAxis<T, N> for [T; N] {
    fn per_axis(self) -> [T; N] {
        self
    }
}
