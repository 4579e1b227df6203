//! Measures heights from the land, which in a large tile is not at one level.

use crate::quantile::{quantile, quantile_of};

/// A square with fewer points says little about where its ground is.
const FEWEST_POINTS: usize = 100;
const MOST_SQUARES_ALONG_AN_AXIS: f64 = 1024.0;

/// Equal parts of the tile along x or y.
struct Division {
    start: f64,
    side: f64,
    count: usize,
}

/// Lowers each point by the level of the ground there.
///
/// The tile is divided into squares of about this `side`. A square's level is the height that `share`
/// of its points lie below, and the ground runs smoothly from one square's centre to the next.
pub fn flatten(positions: &mut [[f64; 3]], side: f64, share: f64) {
    let [low, high] = [share, 1.0 - share].map(|share| quantile(positions, share));
    let [across, along] = [0, 1].map(|axis| Division::new(low[axis], high[axis], side));
    let mut heights = vec![Vec::new(); across.count * along.count];
    for &[x, y, z] in &*positions {
        heights[across.part_of(x) * along.count + along.part_of(y)].push(z);
    }
    let level_of =
        |heights: Vec<f64>| (heights.len() >= FEWEST_POINTS).then(|| quantile_of(heights, share));
    let levels: Vec<Option<f64>> = heights.into_iter().map(level_of).collect();

    for [x, y, z] in positions {
        let (mut sum, mut total_weight) = (0.0, 0.0);
        for (column, x_weight) in across.centres_around(*x) {
            for (row, y_weight) in along.centres_around(*y) {
                if let Some(level) = levels[column * along.count + row] {
                    sum += x_weight * y_weight * level;
                    total_weight += x_weight * y_weight;
                }
            }
        }
        if total_weight > 0.0 {
            *z -= sum / total_weight;
        }
    }
}

impl Division {
    fn new(start: f64, end: f64, side: f64) -> Self {
        let count = ((end - start) / side).round().clamp(1.0, MOST_SQUARES_ALONG_AN_AXIS);
        Self { start, side: ((end - start) / count).max(side / 2.0), count: count as usize }
    }

    /// What lies outside belongs to the outermost part.
    fn part_of(&self, position: f64) -> usize {
        (((position - self.start) / self.side) as usize).min(self.count - 1)
    }

    /// The parts whose centres lie on either side, each with its weight.
    fn centres_around(&self, position: f64) -> [(usize, f64); 2] {
        let last = self.count - 1;
        let place = ((position - self.start) / self.side - 0.5).clamp(0.0, last as f64);
        [(place as usize, 1.0 - place.fract()), ((place as usize + 1).min(last), place.fract())]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a slope of 1 in 20, with every seventh point 10 higher.
    fn hillside(side: u32) -> Vec<[f64; 3]> {
        let point = |index: u32| {
            let [x, y] = [index % side, index / side].map(|steps| 2.0 * f64::from(steps));
            [x, y, x / 20.0 + if index.is_multiple_of(7) { 10.0 } else { 0.0 }]
        };
        (0..side * side).map(point).collect()
    }

    #[test]
    fn a_hillside_becomes_level_and_what_stands_on_it_keeps_its_height() {
        let mut positions = hillside(250);
        flatten(&mut positions, 64.0, 0.01);
        for (index, [_, _, z]) in positions.into_iter().enumerate() {
            let above_ground = if index % 7 == 0 { 10.0 } else { 0.0 };
            // Of 25 in all, the rise over one square may remain.
            assert!((0.0..3.5).contains(&(z - above_ground)), "{z} at {index}");
        }
    }

    #[test]
    fn a_small_tile_has_one_level() {
        let mut positions = hillside(40);
        flatten(&mut positions, 64.0, 0.01);
        assert_eq!(positions, hillside(40));
    }
}
