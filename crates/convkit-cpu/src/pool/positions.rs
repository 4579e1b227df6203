//! A max pool's indices as Burn has them: each winner's position within its plane.

use convkit_geometry::SlidingWindows;

use crate::context::Context;
use crate::float::Float;
use crate::output::OrderedOutput;
use crate::parallel::Workers;
use crate::parts::{parts, unravel};

/// The position that each of the winning `taps` read. No window may hold only padding.
pub fn positions_of_taps(context: &Context, geometry: &SlidingWindows, taps: &[i32]) -> Vec<i64> {
    let axes = geometry.axes();
    let position = |along: [isize; 3]| {
        axes.iter().zip(along).fold(0, |position, (axis, at)| position * axis.input as isize + at)
    };
    let tap_offset = |tap| {
        let tap = unravel(tap, axes.map(|axis| axis.kernel));
        position(std::array::from_fn(|axis| axes[axis].tap_offset(tap[axis])))
    };
    let row_start = |row| {
        let [depth, height] = unravel(row, [axes[0].output, axes[1].output]);
        position([depth * axes[0].stride, height * axes[1].stride, 0].map(|at| at as isize))
    };
    let tap_offsets: Vec<_> = (0..geometry.taps()).map(tap_offset).collect();
    let row_starts: Vec<_> = (0..axes[0].output * axes[1].output).map(row_start).collect();

    let width = axes[2];
    let plane_len = geometry.positions();
    let output = OrderedOutput::new(context, taps.len());
    let planes = parts(0..taps.len(), plane_len).map(|plane| (output.next(plane.clone()), plane));
    let new_row = || vec![0; width.output];
    let workers = Workers::for_moving(context, 3 * taps.len());
    workers.for_each_with(planes, new_row, |row, (mut appender, plane)| {
        for (taps, start) in taps[plane].chunks(width.output).zip(&row_starts) {
            for (column, (position, &tap)) in row.iter_mut().zip(taps).enumerate() {
                let window = start + (column * width.stride) as isize;
                *position = (window + tap_offsets[tap as usize]) as i64;
            }
            appender.copy(row);
        }
    });
    output.finish()
}

/// The gradient of the pool's input: each window's `grad` is added at its position. As in Burn, a
/// negative position takes none.
///
/// # Panics
///
/// If a position is past the plane's end.
pub fn add_at_positions<T: Float>(
    context: &Context,
    geometry: &SlidingWindows,
    grad: &[T],
    positions: &[i64],
) -> Vec<T> {
    let volume = geometry.volume();
    let windows = geometry.positions();
    let len = geometry.planes() * volume;
    let output = OrderedOutput::new(context, len);
    let appenders = parts(0..len, volume).map(|plane| output.next(plane));
    let planes = appenders.zip(grad.chunks(windows).zip(positions.chunks(windows)));
    Workers::for_moving(context, len).for_each(planes, |(mut appender, (grad, positions))| {
        let sums = appender.fill(volume, T::ZERO);
        for (&grad, &position) in grad.iter().zip(positions) {
            if let Ok(position) = usize::try_from(position) {
                sums[position] += grad;
            }
        }
    });
    output.finish()
}
