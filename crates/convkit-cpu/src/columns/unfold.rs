//! From an image to its columns.

use bytemuck::cast_slice;
use convkit_geometry::columns::ColumnsGeometry;

use super::reading::{Counts, Ranges, Reading, volume};
use super::{WINDOW_BOX, blocks, for_each_box};
use crate::output::Output;
use crate::rows::gather;
use crate::simd::Simd;
use crate::transpose::load_transposed;

pub(crate) fn unfold<S: Simd>(
    simd: S,
    geometry: &ColumnsGeometry,
    image: &[S::Elem],
) -> Vec<S::Elem> {
    log::trace!("Unfold of {geometry}: Rows on {}", S::NAME);
    let axes = geometry.axes();
    let taps = geometry.taps();
    let positions = geometry.positions();
    let kernel = |columns: &Output<S::Elem>| {
        for_each_box(geometry, axes.map(|axis| axis.output), WINDOW_BOX, |planes, windows| {
            let reading = Reading::new(axes, &axes.map(|axis| 0..axis.input), windows);
            let counts = geometry.averaged().then(|| Counts::new(axes, reading.inputs(windows)));
            let task = Task { simd, reading: &reading, windows, counts, columns, positions };
            for plane in planes {
                let image = &image[plane * geometry.volume()..][..geometry.volume()];
                reading.for_each_tap(|number, tap| {
                    task.copy(image, tap, (plane * taps + number) * positions)
                });
            }
        });
    };
    #[allow(unsafe_code)]
    // SAFETY: the boxes cover each window of each plane once, and every tap fills its part of a box.
    unsafe {
        Output::fill(geometry.planes() * taps * positions, kernel)
    }
}

struct Task<'a, S: Simd> {
    simd: S,
    reading: &'a Reading,
    windows: &'a Ranges,
    counts: Option<Counts<S::Elem>>,
    columns: &'a Output<'a, S::Elem>,
    positions: usize,
}

impl<S: Simd> Task<'_, S> {
    /// Fills the box in the row of `tap`, which starts `at`, or in four rows. Returns how many.
    fn copy(&self, image: &[S::Elem], tap: [usize; 3], at: usize) -> usize {
        let Self { simd, reading, columns, positions, .. } = *self;
        let stride = reading.stride();
        if self.counts.is_none() && reading.moves_four::<S>(tap) && reading.fills(tap, self.windows)
        {
            reading.for_each_row(
                simd,
                tap,
                #[inline(always)]
                |row| {
                    for (x, lanes) in blocks::<S>(row.len, stride) {
                        let source = &image[row.input + x * stride..];
                        let at = at + row.window + x;
                        load_transposed(
                            simd,
                            source,
                            lanes,
                            4,
                            #[inline(always)]
                            |tap, values| {
                                columns.write::<S>(at + tap * positions, cast_slice(&[values]));
                            },
                        );
                    }
                },
            );
            return 4;
        }
        let first = reading.first_window(self.windows);
        columns.with_zeros(at + first, volume(self.windows), |values| {
            reading.for_each_row(
                simd,
                tap,
                #[inline(always)]
                |row| {
                    let values = &mut values[row.window - first..][..row.len];
                    gather(simd, values, &image[row.input..], stride);
                    if let Some(counts) = &self.counts {
                        counts.divide(values, row.coordinates, stride);
                    }
                },
            )
        });
        1
    }
}
