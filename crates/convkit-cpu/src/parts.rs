//! Cuts ranges and tensors into parts.

use std::ops::Range;

/// The size of the fewest equal parts of `len` that are at most `limit` long.
pub(crate) fn even_part(len: usize, limit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit.max(1)))
}

/// Part `index` of `0..len`, cut every `size`.
pub(crate) fn part(len: usize, size: usize, index: usize) -> Range<usize> {
    index * size..len.min((index + 1) * size)
}

/// All the parts of `range`, cut every `size`.
pub(crate) fn parts(
    range: Range<usize>,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// The `index`th point of a box in row-major order.
pub(crate) fn unravel<const N: usize>(mut index: usize, dims: [usize; N]) -> [usize; N] {
    let mut point = [0; N];
    for axis in (0..N).rev() {
        point[axis] = index % dims[axis];
        index /= dims[axis];
    }
    point
}

/// All the blocks of a matrix, as rows and columns, in row-major order.
pub(crate) fn blocks(
    [rows, len]: [usize; 2],
    [block_rows, block_len]: [usize; 2],
) -> impl ExactSizeIterator<Item = [Range<usize>; 2]> {
    let across = len.div_ceil(block_len);
    let block =
        move |index| [part(rows, block_rows, index / across), part(len, block_len, index % across)];
    (0..rows.div_ceil(block_rows) * across).map(block)
}

/// Some evenly spaced rows of a tensor's elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Area {
    /// The first element of the first row.
    pub start: usize,
    pub rows: usize,
    /// Elements from one row to the next.
    pub pitch: usize,
    /// Elements in a row.
    pub len: usize,
}

impl Area {
    /// One row.
    pub(crate) fn of(elements: Range<usize>) -> Self {
        Self { start: elements.start, rows: 1, pitch: elements.len(), len: elements.len() }
    }

    /// A block of a matrix whose rows are `pitch` long.
    pub(crate) fn block(rows: Range<usize>, columns: Range<usize>, pitch: usize) -> Self {
        let start = rows.start * pitch + columns.start;
        Self { start, rows: rows.len(), pitch, len: columns.len() }
    }

    /// One of `count` even shares of its rows.
    pub(crate) fn share(self, index: usize, count: usize) -> Self {
        self.with_rows(self.rows * index / count..self.rows * (index + 1) / count)
    }

    /// Some of its rows.
    pub(crate) fn with_rows(self, rows: Range<usize>) -> Self {
        Self { start: self.start + rows.start * self.pitch, rows: rows.len(), ..self }
    }

    /// Whether it lies within the first `len` elements.
    pub(crate) fn fits(&self, len: usize) -> bool {
        let last_row = self.rows.saturating_sub(1).saturating_mul(self.pitch);
        self.start.saturating_add(last_row).saturating_add(self.len) <= len
    }
}
