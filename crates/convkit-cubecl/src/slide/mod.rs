//! Filters of one channel at a time: depthwise and row convolutions.
//!
//! A cube copies a *box* of the source, with its border, into shared memory. A unit then takes a
//! *strip* of neighbouring results along x, and slides the taps along a window in its registers.
//!
//! Dilation is gone by then. Positions that are a dilation apart form a *phase*, which is an
//! undilated problem of its own.

mod boxes;
mod depthwise;
mod filter;
mod layer;
mod parameter_sums;
mod shape;
mod staging;
mod stencil;
mod tuning;
mod weight_grad;

pub(crate) use depthwise::{Depthwise, DepthwiseWeightGrad};
pub(crate) use filter::{Filter, FilterVariant, Work, filter_box};
pub(crate) use layer::Layer;
pub(crate) use parameter_sums::{ParameterSplits, ParameterSums};
pub(crate) use staging::item_end;
pub use tuning::SlideTuning;
pub(crate) use weight_grad::WeightGrad;

/// The name of these kernels in a plan.
pub(crate) const NAME: &str = "Slide";

/// Units in a cube. Each gets about two strips of a full box.
const UNITS: usize = 128;
