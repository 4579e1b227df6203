//! Finds points that lie far from the rest of their tile, such as birds and false echoes.

use std::collections::{BTreeMap, BTreeSet};

/// The side of the cells in which points are linked: that of the network's coarsest voxels.
const VOXELS_IN_A_CELL: f64 = 8.0;
/// A larger group is something real, such as an island.
const LARGEST_STRAY_GROUP: usize = 100;
/// If more points than this stand alone, the tile is just sparse.
const LARGEST_STRAY_SHARE: f64 = 0.05;

type Cell = [i64; 3];

/// Occupied cells that touch.
struct Group {
    cells: Vec<Cell>,
    points: usize,
}

/// The indices of the strays among `positions`, which must be finite.
pub fn find(positions: &[[f64; 3]], voxel_size: f64) -> BTreeSet<usize> {
    let mut cell_size = VOXELS_IN_A_CELL * voxel_size;
    loop {
        let cells = positions.iter().map(|position| cell_of(position, cell_size));
        let mut groups = linked_groups(cells.clone());
        // The largest group is the tile itself, however small that is.
        groups.sort_by_key(|group| group.points);
        groups.pop();
        groups.retain(|group| group.points <= LARGEST_STRAY_GROUP);
        let strays: usize = groups.iter().map(|group| group.points).sum();
        if strays as f64 <= LARGEST_STRAY_SHARE * positions.len() as f64 {
            let of_strays: BTreeSet<Cell> =
                groups.into_iter().flat_map(|group| group.cells).collect();
            return cells
                .enumerate()
                .filter(|(_, cell)| of_strays.contains(cell))
                .map(|(point, _)| point)
                .collect();
        }
        cell_size *= 2.0;
    }
}

/// The cells start at the coordinates' own zero, so that no point can shift them.
fn cell_of(position: &[f64; 3], cell_size: f64) -> Cell {
    position.map(|value| (value / cell_size).floor() as i64)
}

/// From the cell of each point.
fn linked_groups(cells: impl Iterator<Item = Cell>) -> Vec<Group> {
    let mut unvisited = BTreeMap::<Cell, usize>::new();
    cells.for_each(|cell| *unvisited.entry(cell).or_default() += 1);
    let mut groups = Vec::new();
    while let Some((first, points)) = unvisited.pop_first() {
        let mut group = Group { cells: Vec::new(), points };
        let mut frontier = vec![first];
        while let Some(cell) = frontier.pop() {
            group.cells.push(cell);
            for neighbour in neighbours(cell) {
                if let Some(points) = unvisited.remove(&neighbour) {
                    group.points += points;
                    frontier.push(neighbour);
                }
            }
        }
        groups.push(group);
    }
    groups
}

fn neighbours(cell: Cell) -> impl Iterator<Item = Cell> {
    (0..27).map(move |index| {
        let step = [index % 3 - 1, index / 3 % 3 - 1, index / 9 - 1];
        [0, 1, 2].map(|axis| cell[axis].saturating_add(step[axis]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(side: u32, spacing: f64, east: f64) -> Vec<[f64; 3]> {
        let place = |index: u32| spacing * f64::from(index);
        (0..side * side).map(|i| [east + place(i % side), place(i / side), 0.0]).collect()
    }

    #[test]
    fn lone_points_and_small_flocks_are_strays_but_an_island_is_not() {
        let flock = field(5, 0.1, -300.0);
        let lone = vec![[5.0, 5.0, -9.0], [5.0, 5.0, 900.0], [5.0, 2e6, 0.0]];
        let positions = [flock, lone, field(40, 0.4, 0.0), field(11, 0.4, 500.0)].concat();
        assert_eq!(find(&positions, 0.5), (0..28).collect());
    }

    #[test]
    fn a_sparse_tile_keeps_its_points() {
        let positions = [vec![[0.0, 0.0, -900.0]], field(20, 30.0, 0.0)].concat();
        assert_eq!(find(&positions, 0.5), [0].into());
        assert!(find(&field(2, 30.0, -15.0), 0.5).is_empty());
    }
}
