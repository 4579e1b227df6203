//! What a norm layer dereferences to, on the way to Burn's.

use std::ops::{Deref, DerefMut};

use burn::module::{Content, ModuleDisplay};
use convkit_geometry::Activation;

/// One of Burn's layers, and the activation that follows it.
///
/// Our layer's `forward` needs a [`ConvkitBackend`](crate::ConvkitBackend). Under a plain `Backend`
/// bound, method lookup goes on through `Deref`, and Burn's `forward` would leave the activation out.
/// It finds this type's first, which takes the generic path.
///
/// It is not `Clone`, so that `(*norm).clone()` is Burn's layer.
#[derive(Debug)]
pub struct Activated<L, S = ()> {
    pub(super) layer: L,
    pub(super) activation: Activation,
    /// Any further option that Burn's layer does not hold, or does not show.
    pub(super) setting: S,
}

impl<L, S: Copy> Activated<L, S> {
    pub(super) fn with_layer<M>(&self, layer: M) -> Activated<M, S> {
        Activated { layer, activation: self.activation, setting: self.setting }
    }

    pub(super) fn map_layer<M>(self, function: impl FnOnce(L) -> M) -> Activated<M, S> {
        Activated {
            layer: function(self.layer),
            activation: self.activation,
            setting: self.setting,
        }
    }
}

impl<L: ModuleDisplay, S> Activated<L, S> {
    /// What Burn prints of its layer, then the activation.
    pub(super) fn describe(&self, content: Content, name: &str) -> Option<Content> {
        let content = self.layer.custom_content(content.set_top_level_type(name))?;
        content.add_debug_attribute("activation", &self.activation).optional()
    }
}

impl<L, S> Deref for Activated<L, S> {
    type Target = L;

    fn deref(&self) -> &L {
        &self.layer
    }
}

impl<L, S> DerefMut for Activated<L, S> {
    fn deref_mut(&mut self) -> &mut L {
        &mut self.layer
    }
}
