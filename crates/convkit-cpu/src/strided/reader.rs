//! Reads a view piece by piece.

use super::view::{View, offset};
use crate::float::Float;
use crate::prefetch::LOOKAHEAD;
use crate::simd::Simd;
use crate::storage::Values;

/// Elements that are staged at once, on the stack.
pub(super) const PIECE: usize = 256;

/// Some elements that follow each other in a view.
#[derive(Clone, Copy)]
pub(super) enum Piece<'a, T> {
    /// They are all the same element.
    Repeated(T),
    Slice(&'a [T]),
}

/// A place in a view, which moves forward in row-major order.
pub(super) struct Reader<'a, S: Simd> {
    simd: S,
    view: &'a View<'a, S::Elem>,
    /// The row's number.
    row: usize,
    /// Rows that follow this one before the second to last axis starts again.
    rows_left: usize,
    /// Where the row starts.
    start: usize,
    column: usize,
}

impl<'a, S: Simd> Reader<'a, S> {
    /// At the element of this row-major `index`.
    pub(super) fn new(simd: S, view: &'a View<'a, S::Elem>, index: usize) -> Self {
        let row = index / view.row.len;
        let column = index % view.row.len;
        let mut reader = Self { simd, view, row, rows_left: 0, start: 0, column };
        reader.find_row();
        reader
    }

    /// Fills `piece` with the next elements.
    #[inline(always)]
    pub(super) fn read(&mut self, mut piece: &mut [S::Elem]) {
        while !piece.is_empty() {
            let (run, rest) = piece.split_at_mut(self.columns_left().min(piece.len()));
            let stride = self.view.row.stride;
            match self.take(run.len()) {
                Values::Full(values) if stride == 0 => run.fill(values[0]),
                values => values.gather(self.simd, run, stride),
            }
            piece = rest;
        }
    }

    /// As many of the next elements as `room` holds. They are copied there only if they must be.
    #[inline(always)]
    pub(super) fn lend<'b>(&mut self, room: &'b mut [S::Elem]) -> Piece<'b, S::Elem>
    where
        'a: 'b,
    {
        let len = room.len();
        let is_one_run = len <= self.columns_left() && self.view.values.half_type().is_none();
        match self.view.row.stride {
            0 if is_one_run => Piece::Repeated(self.take(len).full()[0]),
            1 if is_one_run => Piece::Slice(&self.take(len).full()[..len]),
            _ => {
                self.read(room);
                Piece::Slice(room)
            }
        }
    }

    #[inline(always)]
    fn columns_left(&self) -> usize {
        self.view.row.len - self.column
    }

    /// The values from this place on. It then moves `len` further, which stays within the row.
    #[inline(always)]
    fn take(&mut self, len: usize) -> Values<'a, S::Elem> {
        let values = self.view.values.skip(self.start + self.column * self.view.row.stride);
        if self.view.row.stride == 1 {
            values.prefetch(LOOKAHEAD, len);
        }
        self.column += len;
        if self.columns_left() == 0 {
            self.next_row();
        }
        values
    }

    #[inline(always)]
    fn next_row(&mut self) {
        self.row += 1;
        self.column = 0;
        match self.view.outer.last() {
            Some(axis) if self.rows_left > 0 => {
                self.rows_left -= 1;
                self.start += axis.stride;
            }
            _ => self.find_row(),
        }
    }

    #[inline(never)]
    fn find_row(&mut self) {
        self.start = offset(&self.view.outer, self.row);
        self.rows_left =
            self.view.outer.last().map_or(0, |axis| axis.len - 1 - self.row % axis.len);
    }
}

impl<T: Float> Piece<'_, T> {
    /// Replaces each of `values` by `function` of it and the element beside it.
    #[inline(always)]
    pub(super) fn combine(self, values: &mut [T], function: impl Fn(T, T) -> T) {
        match self {
            Self::Repeated(other) => {
                for value in values {
                    *value = function(*value, other);
                }
            }
            Self::Slice(others) => {
                for (value, &other) in values.iter_mut().zip(others) {
                    *value = function(*value, other);
                }
            }
        }
    }
}
