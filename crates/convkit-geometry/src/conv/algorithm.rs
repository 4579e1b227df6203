//! Which algorithms can do a convolution.

use super::{AXIS_NAMES, ConvGeometry};
use crate::Axis;
use crate::error::require;
use crate::winograd::Tile;

impl ConvGeometry {
    /// The tile of each axis, unless the convolution is computed directly.
    pub fn winograd(&self) -> Option<[Tile; 3]> {
        self.winograd
    }

    /// Computed by Winograd's algorithm, with this many outputs in a tile of each 3-tap axis.
    ///
    /// # Errors
    ///
    /// With the reason, if the algorithm cannot do this convolution.
    pub fn with_winograd(self, outputs: [usize; 3]) -> Result<Self, String> {
        let mut tiles = [Tile::One; 3];
        for (i, (Axis { kernel, stride, dilation, .. }, name)) in
            self.axes.into_iter().zip(AXIS_NAMES).enumerate()
        {
            require!(
                stride == 1,
                "Winograd needs stride 1, but the stride along {name} is {stride}"
            );
            tiles[i] = match (kernel, dilation, outputs[i]) {
                (1, ..) => Tile::One,
                (3, 1, 2) => Tile::Two,
                (3, 1, 4) => Tile::Four,
                (3, 1, other) => {
                    return Err(format!(
                        "a Winograd tile has 2 or 4 outputs, but {other} were asked for along {name}"
                    ));
                }
                (3, ..) => {
                    return Err(format!(
                        "Winograd needs dilation 1, but the dilation along {name} is {dilation}"
                    ));
                }
                _ => {
                    return Err(format!(
                        "Winograd needs a kernel size of 3 or 1, but along {name} it is {kernel}"
                    ));
                }
            };
        }
        require!(
            self.taps() > 1,
            "Winograd needs a kernel size of 3 along some axis, but all are 1"
        );
        Ok(Self { winograd: Some(tiles), ..self })
    }

    /// This convolution with each algorithm that can do it, the direct one first.
    pub fn algorithms(&self) -> Vec<Self> {
        let mut all = vec![Self { winograd: None, ..*self }];
        for choice in 0..8 {
            let tiled =
                self.with_winograd([4, 2, 1].map(|bit| if choice & bit == 0 { 2 } else { 4 }));
            all.extend(tiled.ok().filter(|tiled| !all.contains(tiled)));
        }
        all
    }

    /// This convolution with the algorithm of least `cost`; on a tie, the more accurate one.
    pub fn cheapest_by(&self, cost: impl Fn(&Self) -> f64) -> Self {
        let costs = self.algorithms().into_iter().map(|geometry| (cost(&geometry), geometry));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(*self, |(_, cheapest)| cheapest)
    }
}
