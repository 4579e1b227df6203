//! Unfold and fold by their definitions.

use convkit_geometry::columns::ColumnsGeometry;

use crate::conv::links;

/// The columns of an image, or with `fold` the image of columns.
pub fn compute(geometry: &ColumnsGeometry, fold: bool, values: &[f64]) -> Vec<f64> {
    let links = links(geometry.axes());
    let volume = geometry.volume();
    let positions = geometry.positions();
    let mut counts = vec![0.0; volume];
    links.iter().for_each(|&[input, ..]| counts[input] += 1.0);
    let columns = geometry.taps() * positions;
    let mut result = vec![0.0; geometry.planes() * if fold { volume } else { columns }];
    for plane in 0..geometry.planes() {
        for &[input, tap, window] in &links {
            let entry = plane * volume + input;
            let column = plane * columns + tap * positions + window;
            let (to, from) = if fold { (entry, column) } else { (column, entry) };
            result[to] += values[from] / if geometry.averaged() { counts[input] } else { 1.0 };
        }
    }
    result
}
