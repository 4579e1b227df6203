//! Classified points.

use crate::quantile::quantile;

#[derive(Default)]
pub struct Cloud {
    pub positions: Vec<[f64; 3]>,
    /// LAS codes.
    pub classes: Vec<u8>,
}

impl Cloud {
    /// The points with these indices.
    pub fn select(&self, indices: &[u32]) -> Self {
        Self {
            positions: indices.iter().map(|&point| self.positions[point as usize]).collect(),
            classes: indices.iter().map(|&point| self.classes[point as usize]).collect(),
        }
    }

    /// Every point's offset from `origin`.
    pub fn measured_from(mut self, origin: [f64; 3]) -> Self {
        for position in &mut self.positions {
            *position = [0, 1, 2].map(|axis| position[axis] - origin[axis]);
        }
        self
    }

    /// Measured from where this `share` of the points lies below, on each axis.
    pub fn measured_from_quantile(self, share: f64) -> Self {
        let origin = quantile(&self.positions, share);
        self.measured_from(origin)
    }

    /// About the vertical through the origin.
    pub fn turned(mut self, angle: f64) -> Self {
        let (sin, cos) = angle.sin_cos();
        for [x, y, _] in &mut self.positions {
            (*x, *y) = (cos * *x - sin * *y, sin * *x + cos * *y);
        }
        self
    }
}
