//! The window of a sparse layer, as its config holds it.

use convkit_geometry::sparse::{SiteRule, Window};

/// An empty `stride` or `dilation` is 1 on every axis. The `padding` gives the [`rule`].
pub(super) fn window(
    kernel_size: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
) -> Window {
    let or_ones = |values: &[usize]| {
        if values.is_empty() { vec![1; kernel_size.len()] } else { values.to_vec() }
    };
    let window =
        Window::new(kernel_size).with_stride(or_ones(stride)).with_dilation(or_ones(dilation));
    window.with_padding(padding).with_rule(rule(padding))
}

/// A saved config has no entry for its rule: it follows spconv's exactly if it has a padding.
pub(super) fn rule(padding: &[(usize, usize)]) -> SiteRule {
    if padding.is_empty() { SiteRule::MinkowskiEngine } else { SiteRule::Spconv }
}

/// Changes the `padding` of a kernel with this many `axes` as little as it takes to select `rule`.
pub(super) fn set_rule(padding: &mut Vec<(usize, usize)>, axes: usize, rule: SiteRule) {
    if rule == SiteRule::MinkowskiEngine {
        padding.clear();
    } else if padding.is_empty() {
        padding.resize(axes, (0, 0));
    }
}

/// The methods of a config with the fields `kernel_size`, `stride`, `dilation` and `padding`.
macro_rules! window_methods {
    () => {
        /// Sets whose [`SiteRule`](crate::sparse::SiteRule) the layer follows. spconv's starts with a
        /// padding of 0, and MinkowskiEngine's drops any padding.
        #[must_use]
        pub fn with_rule(mut self, rule: convkit_geometry::sparse::SiteRule) -> Self {
            $crate::nn::sparse_window::set_rule(&mut self.padding, self.kernel_size.len(), rule);
            self
        }

        /// The rule that the layer follows. Giving it a padding selects spconv's.
        #[must_use]
        pub fn rule(&self) -> convkit_geometry::sparse::SiteRule {
            $crate::nn::sparse_window::rule(&self.padding)
        }

        fn window(&self) -> convkit_geometry::sparse::Window {
            let Self { kernel_size, stride, dilation, padding, .. } = self;
            $crate::nn::sparse_window::window(kernel_size, stride, dilation, padding)
        }
    };
}
pub(super) use window_methods;
