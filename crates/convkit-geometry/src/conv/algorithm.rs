//! Which algorithms can do a convolution.

use super::geometry::ConvGeometry;
use crate::error::{Problem, require};
use crate::window::{AXIS_NAMES, Axis};
use crate::winograd::{MAX_NESTED_POINTS, Tile};

impl ConvGeometry {
    /// The tile of each axis, unless the convolution is computed directly.
    pub fn winograd(&self) -> Option<[Tile; 3]> {
        self.winograd
    }

    /// Computed by Winograd's algorithm, with this many outputs in a tile of each axis of several taps.
    ///
    /// # Errors
    ///
    /// With the reason, if the algorithm cannot do this convolution.
    pub fn with_winograd(self, outputs: [usize; 3]) -> Result<Self, Problem> {
        let mut tiles = [Tile::One; 3];
        for (i, (Axis { kernel, stride, dilation, .. }, name)) in
            self.axes.into_iter().zip(AXIS_NAMES).enumerate()
        {
            require!(
                stride == 1,
                UnsupportedAlgorithm,
                "Winograd needs stride 1, but the stride along {name} is {stride}"
            );
            tiles[i] = tile_along(name, kernel, dilation, outputs[i])?;
        }
        require!(
            self.taps() > 1,
            UnsupportedAlgorithm,
            "Winograd needs a kernel size above 1 along some axis, but all are 1"
        );
        let points: usize = tiles.map(Tile::points).iter().product();
        require!(
            points <= MAX_NESTED_POINTS,
            UnsupportedAlgorithm,
            "Winograd takes at most {MAX_NESTED_POINTS} products for a tile, but this kernel's tile needs {points}"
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

/// The tile of `outputs` for an axis of stride 1.
fn tile_along(name: &str, kernel: usize, dilation: usize, outputs: usize) -> Result<Tile, Problem> {
    if kernel == 1 {
        return Ok(Tile::One);
    }
    require!(
        matches!(kernel, 3 | 5 | 7),
        UnsupportedAlgorithm,
        "Winograd needs a kernel size of 1, 3, 5 or 7, but along {name} it is {kernel}"
    );
    require!(
        dilation == 1,
        UnsupportedAlgorithm,
        "Winograd needs dilation 1, but the dilation along {name} is {dilation}"
    );
    require!(
        matches!(outputs, 2 | 4),
        UnsupportedAlgorithm,
        "a Winograd tile has 2 or 4 outputs, but {outputs} were asked for along {name}"
    );
    require!(
        outputs == 2 || kernel == 3,
        UnsupportedAlgorithm,
        "a Winograd tile of {kernel} taps has 2 outputs, but {outputs} were asked for along {name}"
    );
    Ok(match (outputs, kernel) {
        (2, 3) => Tile::Two,
        (_, 3) => Tile::Four,
        (_, 5) => Tile::TwoOfFive,
        _ => Tile::TwoOfSeven,
    })
}
