//! Results that several threads write at once, without zeroing them first.
//!
//! A task never sees the whole result. It is handed a [`Region`], which bounds its writes, or an
//! [`Appender`] if it writes one stretch from front to back. The second needs no `unsafe`.

mod audit;
mod buffer;
mod ordered;
mod region;
#[cfg(test)]
mod tests;

pub(crate) use buffer::Output;
pub(crate) use ordered::{Appender, OrderedOutput};
pub(crate) use region::Region;
