//! What unfold and fold share.

use convkit_geometry::columns::ColumnsGeometry;

use crate::context::Context;
use crate::parallel::Workers;

pub(super) const NAME: &str = "Rows";

pub(super) fn workers(context: &Context, geometry: &ColumnsGeometry) -> Workers {
    let moved = geometry.volume() + geometry.taps() * geometry.positions();
    Workers::for_moving(context, geometry.planes() * moved)
}
