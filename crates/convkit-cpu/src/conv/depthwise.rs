//! Correlation of each channel by itself, at stride 1.
//!
//! A tile is one vector wide and several rows high. The taps of one kernel column read the same rows
//! for neighbouring results, so three of them need 10 loads for 24 multiply-adds. Sums go from the
//! registers to the result.

#![allow(unsafe_code)]

use bytemuck::cast_slice;

use super::correlation::{Correlation, Line, Tap};
use crate::Element;
use crate::long_sums::RUN;
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::rows::{gather, prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// Of the padded planes that a task stages.
const SLAB_BYTES: usize = 256 << 10;
/// The fewest rows of results that this kernel takes.
const FEWEST_ROWS: usize = 7;

/// One axis of the padded source.
struct Padded {
    /// By rising offset.
    taps: Vec<Tap>,
    /// The source position of its first entry.
    first: isize,
    /// Entries beyond one for each result.
    halo: usize,
    len: usize,
}

impl Padded {
    fn new(line: &Line) -> Self {
        let mut taps = line.phases[0].clone();
        taps.sort_by_key(|tap| tap.offset);
        let first = taps[0].offset;
        let last = taps[taps.len() - 1].offset;
        let halo = first.abs_diff(last);
        Self { taps, first, halo, len: line.result_len + halo }
    }

    /// The source positions that the windows of `results` span.
    fn sources(
        &self,
        results: std::ops::Range<usize>,
        source_len: usize,
    ) -> std::ops::Range<usize> {
        let inside = |entry: usize| entry.saturating_add_signed(self.first).min(source_len);
        inside(results.start)..inside(results.end + self.halo)
    }
}

/// The planes of results that a task can take, if this kernel can do `correlation` at all.
pub(super) fn task_planes<S: Simd>(correlation: &Correlation) -> Option<usize> {
    let [_, depth, height, width] = &correlation.lines;
    let suits = (correlation.source_channels, correlation.result_channels) == (1, 1)
        && correlation.lines.iter().all(|line| {
            line.step == 1 && line.phases.len() == 1 && line.phases[0].len() == line.kernel
        })
        && matches!(height.kernel, 3 | 5 | 7)
        && correlation.taps <= RUN
        && height.result_len >= FEWEST_ROWS
        && width.result_len >= S::LANES;
    let [depths, rows, columns] = suits.then(|| [depth, height, width].map(Padded::new))?;
    let planes = SLAB_BYTES / size_of::<S::Elem>() / rows.len / columns.len;
    // With fewer, a task would stage more halo than planes of its own.
    let enough = planes > depths.halo + depths.halo.min(depth.result_len - 1);
    (enough && rows.halo == height.kernel - 1)
        .then(|| even_part(depth.result_len, planes - depths.halo))
}

pub(super) fn run<S: Simd>(
    simd: S,
    correlation: &Correlation,
    operands: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let height = &correlation.lines[2];
    let spare_rows = |tile: usize| height.result_len.next_multiple_of(tile);
    let tall = height.result_len >= 8 && spare_rows(8) <= spare_rows(FEWEST_ROWS);
    let convolve = match (height.kernel, tall) {
        (3, true) => convolve::<S, 3, 8>,
        (3, false) => convolve::<S, 3, FEWEST_ROWS>,
        (5, _) => convolve::<S, 5, FEWEST_ROWS>,
        // Seven weights and seven sums leave two of 16 registers, and in f64 the compiler spills.
        _ if S::REGISTERS < 32 && size_of::<S::Elem>() == 8 => convolve::<S, 7, 4>,
        _ => convolve::<S, 7, FEWEST_ROWS>,
    };
    // SAFETY: the tasks partition the planes, and the tiles of a plane cover it.
    unsafe {
        Output::fill(correlation.result().len(), |output| {
            convolve(simd, correlation, operands, bias, output)
        })
    }
}

fn convolve<S: Simd, const TAPS: usize, const ROWS: usize>(
    simd: S,
    correlation: &Correlation,
    [source, weight]: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
    output: &Output<S::Elem>,
) {
    let [batch, depth, height, width] = &correlation.lines;
    let [depths, rows, columns] = [depth, height, width].map(Padded::new);
    let planes =
        task_planes::<S>(correlation).expect("a correlation that was selected for this kernel");
    let pitch = columns.len;
    let plane_len = rows.len * columns.len;
    let [inside_rows, inside_columns] = [(&rows, height), (&columns, width)]
        .map(|(axis, line)| axis.sources(0..line.result_len, line.source_len));
    let first_inside = inside_rows
        .start
        .wrapping_add_signed(-rows.first)
        .wrapping_mul(pitch)
        .wrapping_add(inside_columns.start.wrapping_add_signed(-columns.first));
    let source_plane = height.source_len * width.source_len;
    let result_plane = height.result_len * width.result_len;

    let slabs = depth.result_len.div_ceil(planes);
    let workers = Workers::for_work(correlation.multiply_adds);
    let all_slabs = batch.result_len * correlation.groups * slabs;
    let state = || {
        // Only the inside is ever written again, so the padding stays zero.
        let mut slab = Scratch::new((planes + depths.halo) * plane_len);
        slab.fill(S::Elem::ZERO);
        (slab, Vec::new())
    };
    let tasks = parts(0..all_slabs, all_slabs.div_ceil(workers.balanced_tasks()));
    workers.with_scratch(SLAB_BYTES).for_each_with(tasks, state, |(slab, kernel_columns), task| {
        let slab: &mut [S::Elem] = slab;
        for (channel, results) in
            task.map(|index| (index / slabs, part(depth.result_len, planes, index % slabs)))
        {
            let staged = depths.sources(results.clone(), depth.source_len);
            let group = channel % correlation.groups;
            let kernel = &weight[group * correlation.taps..];
            simd.vectorize(
                #[inline(always)]
                || {
                    for (z, plane) in staged
                        .clone()
                        .zip(slab.chunks_mut(plane_len))
                        .filter(|_| !inside_columns.is_empty())
                    {
                        let values = &source[(channel * depth.source_len + z) * source_plane..];
                        for (row, y) in inside_rows.clone().enumerate() {
                            let line =
                                &mut plane[first_inside + row * pitch..][..inside_columns.len()];
                            gather(
                                simd,
                                line,
                                &values[y * width.source_len + inside_columns.start..],
                                1,
                            );
                        }
                    }
                    let start = simd.splat(bias.map_or(S::Elem::ZERO, |bias| bias[group]));
                    for z in results {
                        // Planes of padding are left out, not multiplied.
                        kernel_columns.clear();
                        for depth_tap in depths
                            .taps
                            .iter()
                            .filter(|tap| staged.contains(&z.wrapping_add_signed(tap.offset)))
                        {
                            let plane = z.wrapping_add_signed(depth_tap.offset) - staged.start;
                            for tap in &columns.taps {
                                let weight = |row: usize| {
                                    kernel[(depth_tap.index * TAPS + rows.taps[row].index)
                                        * width.kernel
                                        + tap.index]
                                };
                                kernel_columns.push((
                                    plane * plane_len + tap.offset.abs_diff(columns.first),
                                    std::array::from_fn::<_, TAPS, _>(weight),
                                ));
                            }
                        }
                        let at = (channel * depth.result_len + z) * result_plane;
                        // The last tile of each axis overlaps the one before it.
                        for y in (0..height.result_len)
                            .step_by(ROWS)
                            .map(|y| y.min(height.result_len - ROWS))
                        {
                            prefetch(
                                source,
                                ((channel + 1) * depth.source_len + z) * source_plane
                                    + y * width.source_len,
                                ROWS * width.source_len,
                            );
                            for x in (0..width.result_len)
                                .step_by(S::LANES)
                                .map(|x| x.min(width.result_len - S::LANES))
                            {
                                let mut sums = [start; ROWS];
                                for (offset, weights) in &*kernel_columns {
                                    add_column(
                                        simd,
                                        &slab[offset + y * pitch + x..],
                                        pitch,
                                        weights,
                                        &mut sums,
                                    );
                                }
                                for (row, &sum) in sums.iter().enumerate() {
                                    output.write::<S>(
                                        at + (y + row) * width.result_len + x,
                                        cast_slice(&[sum]),
                                    );
                                }
                            }
                        }
                    }
                },
            );
        }
    });
}

#[inline(always)]
fn add_column<S: Simd, const TAPS: usize, const ROWS: usize>(
    simd: S,
    window: &[S::Elem],
    pitch: usize,
    weights: &[S::Elem; TAPS],
    sums: &mut [S::Vector; ROWS],
) {
    assert!(pitch.saturating_mul(ROWS + TAPS - 2).saturating_add(S::LANES) <= window.len());
    let mut vectors = [simd.zero(); TAPS];
    for tap in 0..TAPS {
        vectors[tap] = simd.splat(weights[tap]);
    }
    /// The compiler does not unroll a loop this long, and the sums would then live in memory.
    macro_rules! unrolled {
        ($($row:literal)+) => {$(
            if $row < ROWS + TAPS - 1 {
                // SAFETY: even the last row is in bounds, by the check above.
                let values = unsafe { window.as_ptr().add(pitch.wrapping_mul($row)).cast::<S::Vector>().read_unaligned() };
                for tap in 0..TAPS {
                    if (tap..tap + ROWS).contains(&$row) {
                        sums[$row - tap] = simd.mul_add(vectors[tap], values, sums[$row - tap]);
                    }
                }
            }
        )+};
    }
    const { assert!(ROWS + TAPS - 1 <= 13) };
    unrolled!(0 1 2 3 4 5 6 7 8 9 10 11 12);
}
