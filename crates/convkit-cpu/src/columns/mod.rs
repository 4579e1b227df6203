//! Unfold and fold.
//!
//! A task owns a box of the result that is contiguous and fits the cache. It zeroes the box, and
//! then copies or adds one row for each tap and each row of windows, so padding costs nothing.
//! Under a stride of 4 or more, as for patches, four neighbouring taps move as one transposed block.

mod fold;
mod reading;
mod unfold;

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::columns::ColumnsGeometry;

use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::simd::Simd;
use crate::transpose::Lanes;
pub(crate) use fold::fold;
use reading::Ranges;
pub(crate) use unfold::unfold;

/// Elements in a box of an image, which every tap adds to.
const IMAGE_BOX: usize = 64 << 10;
/// Windows in a box of columns, which is written once for each tap.
const WINDOW_BOX: usize = 4 << 10;

/// The first window of each vector of `len` windows. The last vector overlaps the one before it.
#[inline(always)]
fn blocks<S: Simd>(len: usize, stride: usize) -> impl Iterator<Item = (usize, Lanes)> {
    let lanes = Lanes { count: S::LANES, pitch: stride };
    (0..len.div_ceil(S::LANES)).map(move |block| ((block * S::LANES).min(len - S::LANES), lanes))
}

/// Cuts planes of `lens` into contiguous boxes of at most `limit` entries, and shares them out.
fn for_each_box(
    geometry: &ColumnsGeometry,
    lens: [usize; 3],
    limit: usize,
    run: impl Fn(Range<usize>, &Ranges) + Sync,
) {
    /// Multiply-adds that take as long as a value's trip from or to memory.
    const MEMORY: f64 = 16.0;
    let planes = geometry.planes();
    let volume = lens.iter().product::<usize>();
    let moved = geometry.volume() + geometry.taps() * geometry.positions();
    let workers = Workers::for_work(MEMORY * (planes * moved) as f64);
    let balanced = (planes * volume).div_ceil(workers.balanced_tasks());
    let limit = limit.min(balanced.max(lens[2].min(WINDOW_BOX)));
    // An axis is cut only if those before it are cut into single entries.
    let sizes: [usize; 3] =
        from_fn(|axis| even_part(lens[axis], limit / lens[axis + 1..].iter().product::<usize>()));
    let counts: [usize; 3] = from_fn(|axis| lens[axis].div_ceil(sizes[axis]));
    let boxes = counts.iter().product::<usize>();
    let run_len = (balanced / volume).max(1);
    workers.for_each(0..planes.div_ceil(run_len) * boxes, |task| {
        let index = [
            task / counts[2] / counts[1] % counts[0],
            task / counts[2] % counts[1],
            task % counts[2],
        ];
        run(
            part(planes, run_len, task / boxes),
            &from_fn(|axis| part(lens[axis], sizes[axis], index[axis])),
        );
    });
}
