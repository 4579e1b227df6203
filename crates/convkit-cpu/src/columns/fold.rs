//! From columns to their image.

use convkit_geometry::Axis;
use convkit_geometry::columns::ColumnsGeometry;

use super::reading::{Counts, Reading, volume};
use super::{IMAGE_BOX, blocks, for_each_box};
use crate::long_sums::{LongSums, RUN};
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
    let axes = geometry.axes();
    let taps = geometry.taps();
    let positions = geometry.positions();
    let most_windows: usize = axes.iter().map(Axis::most_coverage).product();
    let add_plane = if most_windows > RUN { add_plane_in_runs } else { add_plane };
    let kernel = |image: &Output<S::Elem>| {
        for_each_box(geometry, axes.map(|axis| axis.input), IMAGE_BOX, |planes, inputs| {
            let reading = Reading::new(axes, inputs, &axes.map(|axis| 0..axis.output));
            let counts = geometry.averaged().then(|| Counts::new(axes, inputs.clone()));
            let first = reading.first_input(inputs);
            for plane in planes {
                image.with_zeros(plane * geometry.volume() + first, volume(inputs), |sums| {
                    let rows = &columns[plane * taps * positions..];
                    add_plane(simd, &reading, (rows, positions), (sums, first));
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

/// Adds one plane's `rows`, one for each tap, to the sums of the entries from `first` on.
fn add_plane<S: Simd>(
    simd: S,
    reading: &Reading,
    (rows, pitch): (&[S::Elem], usize),
    (sums, first): (&mut [S::Elem], usize),
) {
    reading.for_each_tap(|number, tap| {
        add_taps(simd, reading, tap, (&rows[number * pitch..], pitch), (sums, first))
    });
}

/// As [`add_plane`], where too many windows overlap for one running sum.
///
/// Taps go one by one, so that a run ends at the same tap in a box of any size.
fn add_plane_in_runs<S: Simd>(
    simd: S,
    reading: &Reading,
    (rows, pitch): (&[S::Elem], usize),
    (sums, first): (&mut [S::Elem], usize),
) {
    let mut long_sums = LongSums::<S::Elem>::new();
    reading.for_each_tap(|number, tap| {
        long_sums.make_room(1, sums);
        add_tap(simd, reading, tap, &rows[number * pitch..], (sums, first));
        1
    });
    long_sums.finish(sums);
}

/// Adds the row of `tap`, or four `rows`. Returns how many.
fn add_taps<S: Simd>(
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
    add_tap(simd, reading, tap, rows, (sums, first));
    1
}

fn add_tap<S: Simd>(
    simd: S,
    reading: &Reading,
    tap: [usize; 3],
    values: &[S::Elem],
    (sums, first): (&mut [S::Elem], usize),
) {
    let stride = reading.stride();
    reading.for_each_row(
        simd,
        tap,
        #[inline(always)]
        |row| {
            add_row(simd, &mut sums[row.input - first..], &values[row.window..][..row.len], stride)
        },
    );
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
