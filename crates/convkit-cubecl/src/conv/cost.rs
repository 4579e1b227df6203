//! Picks between the direct path and Winograd's, from the shape alone so that results repeat.

use convkit_geometry::conv::ConvGeometry;

/// `geometry` with the algorithm that should be fastest on a GPU.
///
/// That is the direct one: Winograd takes four launches, and has not been shown to repay them.
pub fn fastest(geometry: &ConvGeometry) -> ConvGeometry {
    *geometry
}
