//! Winograd convolution, vectorised across channels.
//!
//! At each point of a tile the channels form an ordinary matrix product.
//! Transformed images are kept as `[vector][point][tile]` where the product
//! broadcasts them, and as `[panel][point][tile][vector]` where it loads or stores whole vectors.

mod correlate;
mod layout;
mod lines;
mod products;
mod select;
mod shared_image;
mod shared_weights;
mod strip;
mod tile;
mod transforms;
mod weight_grad;

pub(super) use select::plan;
pub(super) use weight_grad::plan_weight_grad;
