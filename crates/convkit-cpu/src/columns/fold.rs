//! From columns to their image.

use convkit_geometry::columns::ColumnsGeometry;

use super::reading::{Counts, Reading, volume};
use super::{IMAGE_BOX, blocks, for_each_box};
use crate::output::Output;
use crate::rows::add_row;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};

pub(crate) fn fold<S: Simd>(
    simd: S,
    geometry: &ColumnsGeometry,
    columns: &[S::Elem],
) -> Vec<S::Elem> {
    log::trace!("Fold of {geometry}: Rows on {}", S::NAME);
    let (axes, taps, positions) = (geometry.axes(), geometry.taps(), geometry.positions());
    let kernel = |image: &Output<S::Elem>| {
        for_each_box(geometry, axes.map(|axis| axis.input), IMAGE_BOX, |planes, inputs| {
            let reading = Reading::new(axes, inputs, &axes.map(|axis| 0..axis.output));
            let counts = geometry.averaged().then(|| Counts::new(axes, inputs.clone()));
            let first = reading.first_input(inputs);
            for plane in planes {
                image.with_zeros(plane * geometry.volume() + first, volume(inputs), |sums| {
                    reading.for_each_tap(|number, tap| {
                        let rows = &columns[(plane * taps + number) * positions..];
                        add_tap(simd, &reading, tap, (rows, positions), (sums, first))
                    });
                    if let Some(counts) = &counts {
                        counts.divide_box(sums);
                    }
                });
            }
        });
    };
    #[allow(unsafe_code)]
    // SAFETY: the boxes cover each entry of each plane once.
    unsafe {
        Output::fill(geometry.planes() * geometry.volume(), kernel)
    }
}

/// Adds the row of `tap`, or four `rows`, to the sums of the entries from `first` on. Returns how many.
fn add_tap<S: Simd>(
    simd: S,
    reading: &Reading,
    tap: [usize; 3],
    (rows, pitch): (&[S::Elem], usize),
    (sums, first): (&mut [S::Elem], usize),
) -> usize {
    let stride = reading.stride();
    if reading.moves_four::<S>(tap) {
        reading.for_each_row(
            simd,
            tap,
            #[inline(always)]
            |row| {
                add_four_rows(
                    simd,
                    &mut sums[row.input - first..],
                    stride,
                    &rows[row.window..],
                    [row.len, pitch],
                )
            },
        );
        return 4;
    }
    reading.for_each_row(
        simd,
        tap,
        #[inline(always)]
        |row| add_row(simd, &mut sums[row.input - first..], &rows[row.window..][..row.len], stride),
    );
    1
}

/// Adds entry `x` of each of four `rows` to the four sums from `x * stride` on.
#[inline(always)]
fn add_four_rows<S: Simd>(
    simd: S,
    sums: &mut [S::Elem],
    stride: usize,
    rows: &[S::Elem],
    [len, pitch]: [usize; 2],
) {
    #[inline(always)]
    fn totals<S: Simd>(
        simd: S,
        sums: &[S::Elem],
        lanes: Lanes,
        rows: &[S::Elem],
        pitch: usize,
    ) -> [S::Vector; 4] {
        let mut totals = [simd.zero(); 4];
        load_transposed(
            simd,
            sums,
            lanes,
            4,
            #[inline(always)]
            |tap, sum| totals[tap] = simd.add(sum, simd.load(&rows[tap * pitch..])),
        );
        totals
    }
    // The last block is summed before the one that it overlaps is stored.
    let last = len - S::LANES;
    let tail = totals(
        simd,
        &sums[last * stride..],
        Lanes { count: S::LANES, pitch: stride },
        &rows[last..],
        pitch,
    );
    for (x, lanes) in blocks::<S>(len, stride) {
        let block = if x == last {
            tail
        } else {
            totals(simd, &sums[x * stride..], lanes, &rows[x..], pitch)
        };
        write_transposed(
            simd,
            &mut sums[x * stride..],
            lanes,
            4,
            #[inline(always)]
            |tap| block[tap],
        );
    }
}
