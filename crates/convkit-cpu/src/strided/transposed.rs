//! Copies a view whose last two axes are swapped in memory, as after a change to channels-last.
//!
//! Reading it row by row would use one element of each cache line.

#![allow(unsafe_code)]

use super::view::{View, offset};
use crate::context::Context;
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, part, parts};
use crate::simd::Simd;
use crate::storage::Values;

/// Rows that share the cache lines of a column.
const BAND: usize = 16;
/// Columns whose cache lines stay at hand for all the rows of a task, even at an awkward stride.
const COLUMNS: usize = 32;
/// The least elements of a task, where rows are short.
const TASK: usize = 8192;

/// The elements in row-major order, if it is such a view.
pub(super) fn copy<S: Simd>(
    simd: S,
    context: &Context,
    view: &View<S::Elem>,
) -> Option<Vec<S::Elem>> {
    let (rows, planes) = view.outer.split_last()?;
    let Values::Full(values) = view.values else { return None };
    let columns = view.row;
    if rows.stride != 1 || columns.stride <= 1 || rows.len.min(columns.len) < S::LANES {
        return None;
    }
    let task_rows = (TASK / columns.len).max(1).next_multiple_of(BAND);
    let bands = rows.len.div_ceil(task_rows);
    let plane_len = rows.len * columns.len;
    let output = Output::new(context, view.len());
    let tasks = 0..view.len() / plane_len * bands;
    Workers::for_moving(context, 2 * view.len()).for_each(tasks, |task| {
        let plane = task / bands;
        let band = part(rows.len, task_rows, task % bands);
        let first = plane * rows.len + band.start;
        let area = Area::block(first..first + band.len(), 0..columns.len, columns.len);
        // SAFETY: each task has its own rows of one plane.
        let region = unsafe { output.region(area) };
        copy_band(simd, &values[offset(planes, plane) + band.start..], columns.stride, region);
    });
    // SAFETY: the tasks cover every row of every plane, and each writes all its blocks.
    Some(unsafe { output.finish() })
}

/// Column `i` of `region` starts at `values[i * stride]`.
fn copy_band<S: Simd>(simd: S, values: &[S::Elem], stride: usize, mut region: Region<S::Elem>) {
    let area = region.area();
    simd.vectorize(
        #[inline(always)]
        || {
            for columns in parts(0..area.len, COLUMNS) {
                for rows in parts(0..area.rows, S::LANES) {
                    let block = &values[columns.start * stride + rows.start..];
                    let lanes = rows.len();
                    region.write_transposed(
                        simd,
                        rows,
                        columns.clone(),
                        #[inline(always)]
                        |i| {
                            let column = &block[i * stride..];
                            if lanes == S::LANES {
                                simd.load(column)
                            } else {
                                simd.load_partial(&column[..lanes])
                            }
                        },
                    );
                }
            }
        },
    );
}
