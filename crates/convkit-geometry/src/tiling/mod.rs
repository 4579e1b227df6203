//! Tiled inference: where the windows of a large input lie, and how their results are blended.

mod blending;
mod canvas;
mod region;
mod windows;

pub use blending::{Blend, Blending};
pub use canvas::{Canvas, Sums};
pub use region::Region;
pub use windows::Windows;
