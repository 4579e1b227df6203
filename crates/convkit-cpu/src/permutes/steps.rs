//! The permutes that fetch every term of some columns of a line.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::lines::{Lines, Terms};
use crate::parts::parts;
use crate::simd::Simd;
use crate::transpose::partial_vector;

/// Lanes of the widest vector.
const MOST_LANES: usize = 16;

/// One term for each of some lanes.
#[derive(Clone, Copy)]
pub(crate) struct Step<V> {
    /// For [`Simd::permute`]. It is negative in a lane that has no term here.
    pub indices: V,
    /// Of each lane's term, or 0.
    pub tags: V,
    /// Where the two vectors start in a line of the input.
    pub offset: usize,
}

/// Each lane meets its terms in row-major order.
pub(crate) struct Steps<S: Simd> {
    columns: Range<usize>,
    steps: Vec<Step<S::Vector>>,
    /// Which of those serve each vector of results.
    vectors: Vec<Range<usize>>,
    /// From the first entry of the input's line that they read to the last.
    pub sources: Range<usize>,
}

impl<S: Simd> Steps<S> {
    /// Of no columns.
    pub(crate) fn new() -> Self {
        Self { columns: 0..0, steps: Vec::new(), vectors: Vec::new(), sources: 0..0 }
    }

    /// The most that they hold for this many `steps`, in a list that grows by doubling.
    pub(crate) fn most_bytes(steps: usize) -> usize {
        2 * steps * size_of::<Step<S::Vector>>()
    }

    /// Makes them those of `columns`, unless they are already.
    pub(crate) fn prepare(
        &mut self,
        lines: &Lines,
        terms: &impl Terms<S::Elem>,
        columns: Range<usize>,
    ) {
        if self.columns == columns {
            return;
        }
        self.steps.clear();
        self.vectors.clear();
        let mut sources = None;
        let mut list = Vec::new();
        for vector in parts(columns.clone(), S::LANES) {
            list.clear();
            let mut lanes: [Range<usize>; MOST_LANES] = from_fn(|_| 0..0);
            for (lane, column) in lanes.iter_mut().zip(vector) {
                let first = list.len();
                lines.list_terms(terms, column, &mut list);
                *lane = first..list.len();
            }
            for &(source, _) in &list {
                let [first, last] = sources.unwrap_or([source; 2]);
                sources = Some([first.min(source), last.max(source)]);
            }
            let first = self.steps.len();
            self.steps.extend(std::iter::from_fn(|| next_step::<S>(&list, &mut lanes[..S::LANES])));
            self.vectors.push(first..self.steps.len());
        }
        self.sources = sources.map_or(0..0, |[first, last]| first..last + 1);
        self.columns = columns;
    }

    /// The steps of each vector of results.
    #[inline(always)]
    pub(crate) fn by_vector(&self) -> impl Iterator<Item = &[Step<S::Vector>]> {
        self.vectors.iter().map(|own| &self.steps[own.clone()])
    }
}

/// Starts at the earliest entry that a lane needs next, and serves every lane whose next term it holds.
/// `lanes` are the terms in `list` that each still needs.
fn next_step<S: Simd>(
    list: &[(usize, S::Elem)],
    lanes: &mut [Range<usize>],
) -> Option<Step<S::Vector>> {
    let offset = lanes.iter().filter(|own| !own.is_empty()).map(|own| list[own.start].0).min()?;
    let mut indices: [S::Vector; 1] = bytemuck::Zeroable::zeroed();
    let mut tags = indices;
    cast_slice_mut(&mut indices).fill(-1i32);
    for (lane, own) in lanes.iter_mut().enumerate() {
        if let Some(&(source, tag)) = list[own.clone()].first()
            && source - offset < 2 * S::LANES
        {
            cast_slice_mut(&mut indices)[lane] = (source - offset) as i32;
            cast_slice_mut(&mut tags)[lane] = tag;
            own.start += 1;
        }
    }
    Some(Step { indices: indices[0], tags: tags[0], offset })
}

/// The two vectors from `values[at]` on, with zeros past the end.
#[inline(always)]
pub(crate) fn pair_at<S: Simd>(simd: S, values: &[S::Elem], at: usize) -> [S::Vector; 2] {
    match values.get(at..at + 2 * S::LANES) {
        Some(pair) => [simd.load(pair), simd.load(&pair[S::LANES..])],
        None => last_pair(simd, &values[at..]),
    }
}

/// As [`pair_at`], for `N` lines that are `pitch` apart, with one check of the bounds.
#[inline(always)]
pub(crate) fn pairs_at<S: Simd, const N: usize>(
    simd: S,
    values: &[S::Elem],
    at: usize,
    pitch: usize,
) -> [[S::Vector; 2]; N] {
    let mut pairs = [[simd.zero(); 2]; N];
    let reach = (N - 1).saturating_mul(pitch).saturating_add(2 * S::LANES);
    match values.get(at..).filter(|rest| rest.len() >= reach) {
        Some(rest) => {
            for (line, pair) in pairs.iter_mut().enumerate() {
                // SAFETY: `rest` holds the last line's pair by the check above, and so every line's.
                *pair = unsafe {
                    rest.as_ptr().add(line * pitch).cast::<[S::Vector; 2]>().read_unaligned()
                };
            }
        }
        None => {
            for (line, pair) in pairs.iter_mut().enumerate() {
                *pair = pair_at(simd, values, (at + line * pitch).min(values.len()));
            }
        }
    }
    pairs
}

#[cold]
#[inline(never)]
fn last_pair<S: Simd>(simd: S, rest: &[S::Elem]) -> [S::Vector; 2] {
    let (low, high) = rest.split_at(rest.len().min(S::LANES));
    [partial_vector(simd, low), partial_vector(simd, high)]
}
