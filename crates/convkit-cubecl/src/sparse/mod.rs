//! Sparse pooling and convolution.
//!
//! Every unit owns its results and gathers their sources; gradients gather along the reversed map.
//! So there are no atomics, and an absent neighbour costs nothing.

mod conv;
mod pool;

use std::sync::Arc;

use convkit_geometry::sparse::{Links, Map};
use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu, GpuError};

/// A map's lists on one device. Uploaded on first use, and freed with the map.
struct Lists {
    starts: Buffer,
    sources: Buffer,
}

/// The tap of each pair, which only a convolution reads.
struct Taps(Buffer);

impl<R: Runtime> Gpu<R> {
    /// Fails if a map's lists, or a tensor of `len` elements, would be too large.
    pub fn check_sparse(&self, map: &Map, len: usize) -> Result<(), GpuError> {
        let entries = map.pair_count().max(map.input_rows() + 1).max(map.output_rows() + 1);
        self.widened().check_len(entries.max(len))
    }

    fn lists(&self, links: &Links) -> Arc<Lists> {
        links.attachment(self.device, || Lists {
            starts: self.upload(links.starts()),
            sources: self.upload(links.sources()),
        })
    }

    fn taps(&self, links: &Links) -> Arc<Taps> {
        links.attachment(self.device, || {
            Taps(self.upload(&links.taps().iter().map(|&tap| tap.into()).collect::<Vec<_>>()))
        })
    }

    /// The widest vector, up to 4, that divides a row.
    fn width(&self, channels: usize) -> usize {
        [4, 2].into_iter().find(|&width| channels.is_multiple_of(width)).unwrap_or(1)
    }
}
