//! Picks between the direct path and Winograd's, from the shape alone so that results repeat.

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::plan::Choices;
use convkit_geometry::winograd::Tiling;

/// The model's vector width. A constant, so that every processor picks the same.
const LANES: usize = 8;

/// What is fastest on a CPU.
pub const CHOICES: Choices = Choices { fastest_conv: |geometry| geometry.cheapest_by(nanoseconds) };

/// The time of one pass on two AVX2 cores: a least-squares fit to the `algorithms` benchmark.
fn nanoseconds(geometry: &ConvGeometry) -> f64 {
    let groups = geometry.groups() as f64;
    let positions = (geometry.batch() * geometry.output_volume()) as f64;
    let [inputs, outputs] =
        [geometry.group_inputs(), geometry.group_outputs()].map(|count| count as f64);
    let [input_lanes, output_lanes] = [geometry.group_inputs(), geometry.group_outputs()]
        .map(|count| count.next_multiple_of(LANES) as f64);

    let Some(tiles) = geometry.winograd() else {
        // With few channels, the lanes hold positions instead.
        let weights = geometry.taps() as f64 * inputs * output_lanes.min(1.5 * outputs);
        let products = 0.0114 * positions * weights;
        let copies = 0.18 * positions * (inputs + outputs);
        let packing = 0.48 * weights;
        // A panel of one vector has too few sums to hide the multiply-add's latency.
        let slowdown = if geometry.group_outputs() <= LANES { 1.3 } else { 1.0 };
        return 24e3 + groups * (slowdown * products + copies + packing);
    };
    let tiling = Tiling::new(geometry, tiles, Pass::Forward);
    let points = tiling.points() as f64;
    let count = tiling.count() as f64;
    let channels = input_lanes + output_lanes;
    let weights = points * inputs * output_lanes;
    let register_rows = tiling.count().next_multiple_of(2).max(4) as f64;
    let strip_rows =
        count / tiling.counts[3] as f64 * (tiles[0].points() * tiles[1].points()) as f64;
    let leaves_l2 = points * inputs.min(128.0) > 4700.0;

    let products = 0.0108 * register_rows * weights;
    let images = channels * (0.185 * points * count + 0.29 * strip_rows + 0.096 * positions);
    let weight_transform = weights * if leaves_l2 { 0.22 } else { 0.2 };
    groups * (24e3 + products + images + weight_transform)
}
