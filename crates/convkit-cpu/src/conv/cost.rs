//! Picks between the direct path and Winograd's, from the shape alone so that results repeat.
//!
//! A pass takes the sum of some terms, each times its price. `benches/fit.rs` finds the prices.

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::plan::Choices;
use convkit_geometry::winograd::{Tile, Tiling};

/// What is fastest on a CPU.
pub const CHOICES: Choices = Choices {
    fastest_conv: |geometry| {
        // A depthwise layer has no sum over channels for Winograd to share its transforms with.
        let is_depthwise = geometry.group_inputs() == 1 && geometry.group_outputs() == 1;
        if is_depthwise { *geometry } else { geometry.cheapest_by(nanoseconds) }
    },
};

/// Nanoseconds on two cores, between AVX-512 and AVX2, so that every processor picks the same.
const DIRECT_PRICES: [f64; 7] = [2.33e4, 1.50e-2, 8.08e-3, 0.0, 0.420, 0.302, 0.771];
const WINOGRAD_PRICES: [f64; 9] =
    [1.33e4, 1.74e3, 1.90e-2, 0.0, 8.12e-2, 1.82, 0.367, 0.388, 0.231];

fn nanoseconds(geometry: &ConvGeometry) -> f64 {
    let prices: &[f64] =
        if geometry.winograd().is_some() { &WINOGRAD_PRICES } else { &DIRECT_PRICES };
    cost_terms(geometry).iter().zip(prices).map(|(term, price)| term * price).sum()
}

/// The amounts of each kind of work in one pass. The kinds differ between the two paths.
pub fn cost_terms(geometry: &ConvGeometry) -> Vec<f64> {
    let per_group = geometry
        .winograd()
        .map_or_else(|| direct_terms(geometry), |tiles| winograd_terms(geometry, tiles));
    let groups = geometry.groups() as f64;
    std::iter::once(1.0).chain(per_group.into_iter().map(|term| groups * term)).collect()
}

/// The input and the output channels of a group, each padded to a multiple of `unit`.
fn channels(geometry: &ConvGeometry, unit: usize) -> [f64; 2] {
    [geometry.group_inputs(), geometry.group_outputs()]
        .map(|count| count.next_multiple_of(unit) as f64)
}

fn direct_terms(geometry: &ConvGeometry) -> Vec<f64> {
    let [inputs, outputs] = channels(geometry, 1);
    let [_, output_lanes] = channels(geometry, 16);
    let taps = geometry.taps() as f64;
    let positions = geometry.batch() as f64 * geometry.output_volume() as f64;
    let width = geometry.axes()[2].output as f64;

    let products = positions * taps * inputs * outputs;
    let idle_lanes = positions * taps * inputs * (output_lanes.min(2.0 * outputs) - outputs);
    let unfolded = positions * taps * (inputs + outputs);
    let unfolded_rows = unfolded / width;
    let moved = positions * (inputs + outputs);
    let weights = taps * inputs * outputs;
    vec![products, idle_lanes, unfolded, unfolded_rows, moved, weights]
}

fn winograd_terms(geometry: &ConvGeometry, tiles: [Tile; 3]) -> Vec<f64> {
    /// Transformed weights that stay in the cache.
    const CACHED_WEIGHTS: f64 = 1e6;
    let [inputs, outputs] = channels(geometry, 1);
    let [input_lanes, output_lanes] = channels(geometry, 16);
    let lanes = input_lanes + output_lanes;
    let tiling = Tiling::new(geometry, tiles, Pass::Forward);
    let points = tiling.points() as f64;
    let count = tiling.count() as f64;
    let transformed_axes = tiles.iter().filter(|&&tile| tile != Tile::One).count() as f64;

    let weights = points * (inputs * output_lanes + input_lanes * outputs) / 2.0;
    let distant_weights = (weights - CACHED_WEIGHTS).max(0.0);
    let products = tiling.count().next_multiple_of(4) as f64 * weights;
    let stored_points = points * count * lanes;
    let transforms = stored_points * transformed_axes;
    let strip_rows = count / tiling.counts[3] as f64 * points / tiles[2].points() as f64 * lanes;
    let moved = geometry.batch() as f64 * geometry.output_volume() as f64 * (inputs + outputs);
    vec![1.0, products, stored_points, transforms, strip_rows, moved, weights, distant_weights]
}
