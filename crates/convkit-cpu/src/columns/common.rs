//! What unfold and fold share.

use convkit_geometry::columns::ColumnsGeometry;

use crate::context::Context;
use crate::parallel::Workers;

pub(super) const NAME: &str = "Rows";
/// Multiply-adds that take as long as a value's trip from or to memory.
const MEMORY: f64 = 16.0;

pub(super) fn workers(context: &Context, geometry: &ColumnsGeometry) -> Workers {
    let moved = geometry.volume() + geometry.taps() * geometry.positions();
    Workers::for_work(context, MEMORY * (geometry.planes() * moved) as f64)
}
