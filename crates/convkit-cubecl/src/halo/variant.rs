//! What picks the shader of a forward pass or an input's gradient.
//!
//! It depends on a layer's channels and options, and never on the size of an image.

use super::layer::Layer;
use crate::block::{Blocking, Loader, Panel, Side, Source, Staging, Terms, balanced, cheapest};
use crate::tap_window::Window;

/// The most taps in a window. Their steps may be unrolled.
const MOST_TAPS: usize = 10;
/// The width of the box that a patch is sized for, unless the layer is a line.
const USUAL_WIDTH: usize = 16;

/// The left panel has the weights of each row at each tap of the window. The right one is the patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub staging: Staging,
    pub window: Window,
    pub transposed: bool,
    /// Whether a window takes more than one stage of channels.
    pub prefetches: bool,
    /// Positions of the left panel from one row to the next.
    pub row_pitch: usize,
}

impl Variant {
    pub(super) fn new(layer: Layer) -> Self {
        let mut candidates = Vec::new();
        for blocking in blockings(layer) {
            let most_groups = layer.channels.div_ceil(blocking.step_terms()).min(8);
            for window in Window::candidates(layer.filters(), MOST_TAPS) {
                let variants =
                    (1..=most_groups).map(|groups| Self::of(layer, blocking, window, groups));
                candidates.extend(variants.take_while(|variant| variant.staging.fits()));
            }
        }
        cheapest(candidates.into_iter(), |variant| variant.cost(layer))
    }

    /// With so many `groups` of channels in a stage.
    fn of(layer: Layer, blocking: Blocking, window: Window, groups: usize) -> Self {
        let group_len = blocking.step_terms().next_power_of_two();
        // The taps of a single channel can then be loaded four at a time.
        let is_padded = group_len == 1 && window.taps() > 2;
        let row_pitch = if is_padded { window.taps().next_multiple_of(4) } else { window.taps() };
        let columns = blocking.columns.len();
        let width = if layer.is_line() { columns } else { USUAL_WIDTH };
        let loader = |positions, channels_last| {
            let source = Source { channels: layer.channels, channels_last };
            Loader::new(Panel { positions, groups, group_len }, source, blocking.units())
        };
        let left = loader(blocking.rows.len() * row_pitch, has_channels_last(layer));
        let usual = window.patch_len([columns / width, width]);
        let staging = |positions| Staging {
            blocking,
            left,
            right: loader(positions, false),
            steps: groups * window.taps(),
            machine: layer.machine,
        };
        // Small images need a larger patch. Units that would idle in the last round fetch it for free.
        let roomy = staging(usual.next_multiple_of(blocking.units()));
        let staging = if roomy.fits() { roomy } else { staging(usual) };
        let prefetches = layer.channels > staging.right.panel.channels();
        Self { staging, window, transposed: layer.transposed, prefetches, row_pitch }
    }

    /// Cycles for one column and one tap.
    fn cost(self, layer: Layer) -> f64 {
        let Blocking { rows, columns, .. } = self.staging.blocking;
        let stages = layer.rows.div_ceil(rows.len()) * layer.channels.div_ceil(self.channels());
        stages as f64 * self.staging.cycles() as f64 / (columns.len() * self.window.taps()) as f64
    }

    /// Of one stage.
    pub(super) fn channels(self) -> usize {
        self.staging.right.panel.channels()
    }
}

/// Whether the summed channels are neighbours in the weight that the kernel reads.
///
/// Matrix units would wait for loads of single weights, so for them the weight is packed that way.
pub(super) fn has_channels_last(layer: Layer) -> bool {
    layer.machine.matrices.is_some() || (layer.taps() == 1 && !layer.transposed)
}

/// A tile has up to 64 rows, and the more columns the fewer rows. A narrower one is the last resort.
fn blockings(layer: Layer) -> [Blocking; 2] {
    let (terms, rows, columns) = match layer.machine.matrices {
        Some(matrices) => {
            let items = balanced(layer.rows.div_ceil(matrices.side), 4);
            let rows = Side { workers: 1, items, item_len: matrices.side };
            let columns = Side { workers: 4, items: if items > 2 { 2 } else { 4 }, ..rows };
            (matrices.depth, rows, columns)
        }
        None => {
            let items = balanced(layer.rows, 64);
            let rows = Side::shared_by(items.div_ceil(8).next_power_of_two(), items, 1);
            let columns = Side { workers: (128 / rows.workers).min(64), items: 8, item_len: 1 };
            (layer.channels.min(4), rows, columns)
        }
    };
    let narrower = Side { items: columns.items / 2, ..columns };
    [columns, narrower].map(|columns| Blocking {
        matrices: layer.machine.matrices,
        terms: Terms::Channels(terms),
        rows,
        columns,
        slices: 1,
    })
}
