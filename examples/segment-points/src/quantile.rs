//! Bounds of a cloud that a few points cannot move.

/// On each axis, the coordinate that `share` of the points lie below. There must be a point.
pub fn quantile(positions: &[[f64; 3]], share: f64) -> [f64; 3] {
    [0, 1, 2]
        .map(|axis| quantile_of(positions.iter().map(|position| position[axis]).collect(), share))
}

/// The value that `share` of them lie below. There must be one.
pub fn quantile_of(mut values: Vec<f64>, share: f64) -> f64 {
    let rank = ((values.len() - 1) as f64 * share).round() as usize;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
