//! Bounds of a cloud that a few points cannot move.

/// On each axis, the coordinate that `share` of the points lie below. There must be a point.
pub fn quantile(positions: &[[f64; 3]], share: f64) -> [f64; 3] {
    let rank = ((positions.len() - 1) as f64 * share).round() as usize;
    [0, 1, 2].map(|axis| {
        let mut values: Vec<f64> = positions.iter().map(|position| position[axis]).collect();
        *values.select_nth_unstable_by(rank, f64::total_cmp).1
    })
}
