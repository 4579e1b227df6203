//! Every operator's kernel in plain tensor operations, which run on any backend.
//!
//! They use only operations that Burn can differentiate, since a backend such as `Dispatch` has its
//! autodiff inside, where the gradient rules cannot be registered.

mod activation;
mod cat;
mod channel_sum;
mod columns;
mod conv;
mod glu;
mod kernel;
mod list;
mod long_sums;
mod norm;
mod pool;
mod resample;
mod row;
mod sparse;
// Only on Burn 0.21.
#[cfg(all(test, feature = "flex"))]
mod tests;
mod windows;

pub(crate) use list::run;
