//! Sparse pooling and convolution.
//!
//! Every unit owns its results and gathers their sources; gradients gather along the reversed map.
//! So there are no atomics, and an absent neighbour costs nothing.

mod conv;
mod pool;

use std::sync::Arc;

use convkit_geometry::sparse::Links;
use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};

/// A map's lists on one device. Uploaded on first use, and freed with the map.
struct Lists {
    starts: Buffer,
    sources: Buffer,
    /// The most sources of any row.
    longest: usize,
}

/// The tap of each pair, which only a convolution reads.
struct Taps(Buffer);

impl<R: Runtime> Gpu<R> {
    fn lists(&self, links: &Links) -> Arc<Lists> {
        links.attachment(self.device, || Lists {
            starts: self.upload(links.starts()),
            sources: self.upload(links.sources()),
            longest: (0..links.rows()).map(|row| links.pairs(row).len()).max().unwrap_or(0),
        })
    }

    fn taps(&self, links: &Links) -> Arc<Taps> {
        links.attachment(self.device, || {
            Taps(self.upload(&links.taps().iter().map(|&tap| tap.into()).collect::<Vec<_>>()))
        })
    }
}
