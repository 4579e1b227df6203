//! The box of results that one cube computes. Its shape is an argument, and no part of the shader.

use cubecl::prelude::*;

use super::layer::Layer;
use super::variant::Variant;
use crate::argument::kernel_argument;
use crate::block::{balanced, cheapest, halvings};
use crate::divisor::{Divisor, divide};

kernel_argument! {
    /// Numbers the entries of some planes row by row. Planes are counted through the whole batch.
    Shape as ShapeLaunch {
        planes: u32,
        height: Divisor,
        width: Divisor,
    }
}

impl Shape {
    fn new([planes, height, width]: [usize; 3]) -> Self {
        Self { planes: planes as u32, height: Divisor::new(height), width: Divisor::new(width) }
    }
}

/// The plane, y and x of an entry. Past the last entry, the plane is past the last one too.
#[cube]
pub(super) fn coordinates(entry: u32, shape: Shape) -> (u32, u32, u32) {
    let (row, x) = divide(entry, shape.width);
    let (plane, y) = divide(row, shape.height);
    (plane, y, x)
}

kernel_argument! {
    Boxes as BoxesLaunch {
        results: Shape,
        /// What those read in one stage.
        patch: Shape,
        /// Boxes along each axis.
        deep: u32,
        down: u32,
        across: u32,
    }
}

impl Boxes {
    /// The shape that covers the results in the fewest boxes.
    pub(super) fn new(layer: Layer, variant: Variant) -> Self {
        let [depth, height, width] = layer.phase_results();
        let lens = [layer.batch * depth, height, width];
        let counts = |shape: [usize; 3]| [0, 1, 2].map(|axis| lens[axis].div_ceil(shape[axis]));
        let shape = cheapest(shapes(lens, variant).into_iter(), |&shape| {
            counts(shape).map(|count| count as f64).iter().product::<f64>() * cost(shape, variant)
        });
        let [deep, down, across] = counts(shape).map(|count| count as u32);
        let patch = Shape::new(patch(shape, variant));
        Self { results: Shape::new(shape), patch, deep, down, across }
    }

    pub(super) fn count(self) -> usize {
        [self.deep, self.down, self.across].map(|count| count as usize).iter().product()
    }
}

fn patch([planes, height, width]: [usize; 3], variant: Variant) -> [usize; 3] {
    [planes, variant.window.y.reach(height), variant.window.x.reach(width)]
}

/// Every box takes as long to multiply. A smaller patch in longer rows is quicker to load.
fn cost(shape: [usize; 3], variant: Variant) -> f64 {
    /// Entries that could be loaded in the time that starting another row takes.
    const ROW_ENTRIES: usize = 8;
    /// The same for multiplying a column.
    const COLUMN_ENTRIES: usize = 16;
    let [planes, height, width] = patch(shape, variant);
    let columns = variant.staging.blocking.columns.len();
    (COLUMN_ENTRIES * columns + planes * height * (width + ROW_ENTRIES)) as f64
}

/// Shapes that fit both the tile's columns and the patch's panel.
fn shapes([planes, height, width]: [usize; 3], variant: Variant) -> Vec<[usize; 3]> {
    let Variant { staging, window, .. } = variant;
    let columns = staging.blocking.columns.len();
    // The columns of a matrix are neighbours in one row.
    let segment = staging.blocking.columns.item_len;
    let room = staging.right.panel.positions;
    let mut shapes = Vec::new();
    for most_segments in halvings(columns / segment) {
        let box_width = segment * balanced(width.div_ceil(segment), most_segments);
        let tallest = window.y.results_within(room / window.x.reach(box_width));
        for most_height in halvings(tallest.min(columns / box_width).min(height)).take(3) {
            let plane = [balanced(height, most_height), box_width];
            let most_planes = (columns / (plane[0] * plane[1])).min(room / window.patch_len(plane));
            shapes.push([balanced(planes, most_planes), plane[0], plane[1]]);
        }
    }
    shapes
}
