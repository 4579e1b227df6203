//! Winograd's algorithm.

mod matrices;
mod tiling;

pub use matrices::{MAX_NESTED_POINTS, MAX_POINTS, Matrix, Tile, Transform};
pub use tiling::{TiledImage, Tiling};
