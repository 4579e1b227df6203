//! How the layers that implement `Module` by hand are printed.

use std::fmt::Debug;

use burn::module::{Content, DisplaySettings};

/// A layer's name, then its attributes in order.
pub(super) fn describe(
    content: Content,
    layer: &str,
    attributes: &[(&str, &dyn Debug)],
) -> Option<Content> {
    let mut content = content.set_top_level_type(layer);
    for (name, value) in attributes {
        content = content.add_debug_attribute(name, value);
    }
    content.optional()
}

/// Burn prints its own layers on one line too.
pub(super) fn on_one_line() -> Option<DisplaySettings> {
    DisplaySettings::new().with_new_line_after_attribute(false).optional()
}

/// Implements `ModuleDisplay` and `Display` for a layer that has `ModuleDisplayDefault`.
macro_rules! display_on_one_line {
    ($layer:ident) => {
        impl<B: Backend> burn::module::ModuleDisplay for $layer<B> {
            fn custom_settings(&self) -> Option<burn::module::DisplaySettings> {
                $crate::nn::display::on_one_line()
            }
        }

        impl<B: Backend> std::fmt::Display for $layer<B> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&burn::module::ModuleDisplay::format(self, Default::default()))
            }
        }
    };
}
pub(super) use display_on_one_line;
