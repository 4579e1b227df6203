//! The block sizes of the tiled matrix product.

/// The part of a product that one cube computes, and the part of that in one unit's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Terms in one slice.
    pub(crate) depth: usize,
    pub(crate) unit_rows: usize,
    pub(crate) unit_columns: usize,
}

impl Tile {
    /// From a cube's `[rows, columns, depth]` and a unit's `[rows, columns]`.
    ///
    /// # Panics
    ///
    /// Unless the units divide the tile, and can share its loads evenly in vectors of four.
    pub const fn new(cube: [usize; 3], unit: [usize; 2]) -> Self {
        let [rows, columns, depth] = cube;
        let [unit_rows, unit_columns] = unit;
        let tile = Self { rows, columns, depth, unit_rows, unit_columns };
        assert!(
            unit_rows.is_multiple_of(4) && unit_columns.is_multiple_of(4),
            "a unit's rows and columns must be multiples of 4"
        );
        assert!(
            rows.is_multiple_of(unit_rows) && columns.is_multiple_of(unit_columns),
            "a unit's rows and columns must divide the cube's"
        );
        assert!(
            tile.units().is_multiple_of(depth)
                && (columns / 4).is_multiple_of(tile.units() / depth),
            "every unit must load as much of a slice"
        );
        tile
    }

    pub(crate) const fn units(self) -> usize {
        self.rows / self.unit_rows * (self.columns / self.unit_columns)
    }
}

/// The tile for each shape of product. The first that suits it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiles {
    /// For no more columns than it has.
    pub few_columns: Tile,
    /// For no more rows than it has.
    pub fewest_rows: Tile,
    /// For no more rows than it has.
    pub few_rows: Tile,
    /// Where the terms of a sum are neighbours in memory, as in a weight gradient.
    pub along_depth: Tile,
    /// Where the columns are.
    pub along_columns: Tile,
}

impl Default for Tiles {
    fn default() -> Self {
        Self {
            few_columns: Tile::new([32, 32, 16], [4, 4]),
            fewest_rows: Tile::new([16, 128, 16], [4, 4]),
            few_rows: Tile::new([32, 128, 16], [4, 4]),
            along_depth: Tile::new([64, 64, 16], [8, 4]),
            along_columns: Tile::new([64, 64, 8], [4, 8]),
        }
    }
}
