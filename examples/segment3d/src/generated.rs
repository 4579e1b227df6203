//! Volumes to train on when there are no real ones.

use fastrand::Rng;
use ndarray::{Array4, Axis};

use crate::scan::{Labelled, Labels, Scan};

/// A tilted, bright ellipsoid in heavy noise. Its two halves look alike and are different classes,
/// so only their place in the shape tells them apart.
pub fn volume(rng: &mut Rng) -> Labelled {
    let size = [rng.usize(26..34), rng.usize(38..50), rng.usize(26..34)];
    let mut between = |low: f64, high: f64| low + (high - low) * rng.f64();
    let centre = size.map(|len| len as f64 * between(0.4, 0.6));
    let radii = [between(5.0, 8.0), between(11.0, 15.0), between(5.0, 8.0)];
    let tilt = between(-0.4, 0.4);
    let shading = between(-0.03, 0.03);

    let labels = Labels::from_shape_fn(size, |(x, y, z)| {
        let [x, y, z] = [x as f64 - centre[0], y as f64 - centre[1], z as f64 - centre[2]];
        let distance: f64 = [x - tilt * y, y, z]
            .iter()
            .zip(radii)
            .map(|(offset, radius)| (offset / radius).powi(2))
            .sum();
        if distance > 1.0 { 0 } else { 1 + u8::from(y > 0.0) }
    });
    let values = Array4::from_shape_fn(labels.view().insert_axis(Axis(0)).dim(), |(_, x, y, z)| {
        f64::from(labels[[x, y, z]] > 0)
            + shading * x as f64
            + between(-1.0, 1.0)
            + between(-0.5, 0.5)
    });
    Labelled { scan: Scan::new(values, None), labels }
}
