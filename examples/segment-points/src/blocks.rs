//! Divides a tile into boxes that each fit in memory.

use std::ops::RangeInclusive;

use crate::voxel_grid::Cell;

pub struct Block {
    /// Every cell of the tile is in the core of one block.
    pub core: Vec<Cell>,
    /// The cells around the core that the network needs to see, if those were asked for.
    pub margin: Vec<Cell>,
}

/// Halves the tile until each block has at most `most_voxels`, or a core of one cell.
pub fn blocks(cells: &[Cell], most_voxels: usize, with_margin: bool) -> Vec<Block> {
    let mut finished = Vec::new();
    let mut open = vec![Block { core: cells.to_vec(), margin: Vec::new() }];
    while let Some(block) = open.pop() {
        if block.core.len() <= 1 || block.voxels().count() <= most_voxels {
            finished.push(block);
            continue;
        }
        let (low, high) = halves(block.core);
        for (core, other) in [(&high, &low), (&low, &high)] {
            let around = bounds(core).map(|axis| axis.start() - 1..=axis.end() + 1);
            let is_near = |cell: &&Cell| {
                with_margin && (0..3).all(|axis| around[axis].contains(&cell.place[axis]))
            };
            let margin = other.iter().chain(&block.margin).filter(is_near).cloned().collect();
            open.push(Block { core: core.clone(), margin });
        }
    }
    finished
}

impl Block {
    /// The numbers of its voxels: first those of the core.
    pub fn voxels(&self) -> impl Iterator<Item = usize> {
        self.core.iter().chain(&self.margin).flat_map(|cell| cell.voxels.clone())
    }

    pub fn core_voxels(&self) -> impl Iterator<Item = usize> {
        self.core.iter().flat_map(|cell| cell.voxels.clone())
    }
}

/// Across the longest axis, with about as many voxels on each side. There must be two cells.
fn halves(mut cells: Vec<Cell>) -> (Vec<Cell>, Vec<Cell>) {
    let bounds = bounds(&cells);
    let axis = (0..3).max_by_key(|&axis| bounds[axis].end() - bounds[axis].start()).unwrap_or(0);
    cells.sort_by_key(|cell| cell.place[axis]);
    let total: usize = cells.iter().map(|cell| cell.voxels.len()).sum();
    let mut places = cells.iter().flat_map(|cell| cell.voxels.clone().map(|_| cell.place[axis]));
    let middle = places.nth(total / 2).expect("a cell has a voxel");
    let cut = middle.max(bounds[axis].start() + 1);
    cells.into_iter().partition(|cell| cell.place[axis] < cut)
}

fn bounds(cells: &[Cell]) -> [RangeInclusive<i32>; 3] {
    [0, 1, 2].map(|axis| {
        let places = || cells.iter().map(|cell| cell.place[axis]);
        places().min().unwrap_or(0)..=places().max().unwrap_or(0)
    })
}

#[test]
fn cores_divide_the_tile_and_margins_hold_their_neighbours() {
    let cell = |number: usize| Cell {
        place: [number % 12, number / 12 % 9, number / 108].map(|index| index as i32 - 4),
        voxels: 10 * number..10 * number + 10,
    };
    let cells: Vec<_> = (0..216).map(cell).collect();
    let found = blocks(&cells, 600, true);
    let mut in_cores: Vec<_> = found.iter().flat_map(Block::core_voxels).collect();
    in_cores.sort_unstable();
    assert_eq!(in_cores, Vec::from_iter(0..2160));

    for block in found {
        let touches = |cell: &&Cell| {
            block
                .core
                .iter()
                .any(|own| (0..3).all(|axis| own.place[axis].abs_diff(cell.place[axis]) <= 1))
        };
        assert_eq!(block.voxels().count(), 10 * cells.iter().filter(touches).count());
        assert!(block.voxels().count() <= 600);
    }
}
