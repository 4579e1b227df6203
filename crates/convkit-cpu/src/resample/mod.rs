//! Average pools, resizing and padding, forward and backward.
//!
//! Along the width, neighbouring outputs read different inputs with different weights, which takes
//! permutes. Where those cannot serve, the lanes hold rows or whole planes instead.

mod blend;
mod plane_lanes;
mod position_lanes;
mod row_lanes;
mod select;
mod terms;
mod width_first;

pub(crate) use select::plan;
