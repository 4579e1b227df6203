//! A tensor with any strides.

use crate::storage::Values;

/// One axis of a [`View`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub len: usize,
    /// Elements between neighbours. It is 0 along an axis that is broadcast.
    pub stride: usize,
}

/// The elements of a tensor that is not empty, to be read in row-major order.
#[derive(Clone, Debug)]
pub struct View<'a, T> {
    pub(super) values: Values<'a, T>,
    /// The axes before the row. Neighbouring axes that one stride can walk are merged.
    pub(super) outer: Vec<Axis>,
    pub(super) row: Axis,
}

impl<'a, T> View<'a, T> {
    /// `values` start at the tensor's first element.
    ///
    /// # Panics
    ///
    /// If the tensor is empty.
    pub fn new(values: Values<'a, T>, shape: &[usize], strides: &[usize]) -> Self {
        assert!(!shape.contains(&0) && shape.len() == strides.len(), "a view of {shape:?}");
        let mut outer = Vec::new();
        let mut row = Axis { len: 1, stride: 1 };
        for (&len, &stride) in shape.iter().zip(strides).filter(|(len, _)| **len > 1) {
            if row.len == 1 || row.stride == len * stride {
                row = Axis { len: row.len * len, stride };
            } else {
                outer.push(std::mem::replace(&mut row, Axis { len, stride }));
            }
        }
        Self { values, outer, row }
    }

    /// The same `value`, `len` times.
    pub fn repeated(value: &'a T, len: usize) -> Self {
        Self::new(Values::Full(std::slice::from_ref(value)), &[len], &[0])
    }

    /// Whether its elements lie one after another, in order.
    pub fn is_dense(&self) -> bool {
        self.outer.is_empty() && self.row.stride == 1
    }

    pub(super) fn dense(values: &'a [T]) -> Self {
        Self::new(Values::Full(values), &[values.len()], &[1])
    }

    pub(super) fn len(&self) -> usize {
        self.outer.iter().fold(self.row.len, |len, axis| len * axis.len)
    }
}

/// Where the point of this row-major `index` lies.
pub(super) fn offset(axes: &[Axis], mut index: usize) -> usize {
    let mut offset = 0;
    for axis in axes.iter().rev() {
        offset += index % axis.len * axis.stride;
        index /= axis.len;
    }
    offset
}
