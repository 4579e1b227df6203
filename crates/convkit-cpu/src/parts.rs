//! Cuts ranges into parts.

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
