//! A function of each element, into a new tensor or in place.

#![allow(unsafe_code)]

use std::ops::Range;

use super::function::Function;
use super::reader::{PIECE, Reader};
use super::transposed;
use super::view::View;
use crate::context::Context;
use crate::float::Float;
use crate::narrowing::{StoredOutput, StoredRegion};
use crate::parallel::Workers;
use crate::parts::{Area, parts};
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::simd::Simd;
use crate::storage::Stored;

/// One function on one processor.
pub(super) struct Map<'a, S> {
    pub simd: S,
    pub context: &'a Context,
    pub function: Function,
}

impl<S: Simd> Map<'_, S> {
    /// A dense tensor in the type of `xs`.
    pub(super) fn of(&self, xs: &View<S::Elem>, ys: &View<S::Elem>) -> Stored<S::Elem> {
        let len = xs.len();
        assert_eq!(len, ys.len(), "the lengths of a map's operands");
        if let Some(mut xs) = transposed::copy(self.simd, self.context, xs) {
            if self.function != Function::COPY {
                self.in_place(&mut xs, ys);
            }
            return Stored::Full(xs);
        }
        if let Some(ys) = transposed::copy(self.simd, self.context, ys) {
            return self.of(xs, &View::dense(&ys));
        }
        let output = StoredOutput::new(self.context, len, xs.values.half_type());
        let (workers, task_len) = self.share(len);
        workers.for_each(parts(0..len, task_len), |task| {
            // SAFETY: the tasks do not overlap.
            let region = unsafe { output.region(Area::of(task.clone())) };
            self.write(task, xs, ys, region);
        });
        // SAFETY: the tasks cover the output, and each writes all its pieces.
        unsafe { output.finish() }
    }

    pub(super) fn in_place(&self, xs: &mut [S::Elem], ys: &View<S::Elem>) {
        assert_eq!(xs.len(), ys.len(), "the lengths of a map's operands");
        if let Some(ys) = transposed::copy(self.simd, self.context, ys) {
            return self.in_place(xs, &View::dense(&ys));
        }
        let (workers, task_len) = self.share(xs.len());
        workers.for_each(xs.chunks_mut(task_len).enumerate(), |(task, xs)| {
            self.update(xs, Reader::new(self.simd, ys, task * task_len));
        });
    }

    /// The threads for `len` elements, and the elements of each task.
    fn share(&self, len: usize) -> (Workers, usize) {
        let workers = Workers::for_moving(self.context, 2 * len);
        (workers, len.div_ceil(workers.balanced_tasks()).next_multiple_of(PIECE))
    }

    fn write(
        &self,
        task: Range<usize>,
        xs: &View<S::Elem>,
        ys: &View<S::Elem>,
        mut region: StoredRegion<S::Elem>,
    ) {
        let Self { simd, function, .. } = *self;
        let mut xs = Reader::new(simd, xs, task.start);
        let mut ys = Reader::new(simd, ys, task.start);
        let mut staged = [S::Elem::ZERO; PIECE];
        let mut room = [S::Elem::ZERO; PIECE];
        simd.vectorize(
            #[inline(always)]
            || {
                for piece in parts(0..task.len(), PIECE) {
                    region.prefetch(piece.start + LOOKAHEAD, PIECE);
                    let staged = &mut staged[..piece.len()];
                    xs.read(staged);
                    function.apply(simd, staged, ys.lend(&mut room[..piece.len()]));
                    region.stream(simd, [0, piece.start], staged);
                }
            },
        );
    }

    fn update(&self, xs: &mut [S::Elem], mut ys: Reader<S>) {
        let Self { simd, function, .. } = *self;
        let mut room = [S::Elem::ZERO; PIECE];
        simd.vectorize(
            #[inline(always)]
            || {
                for xs in xs.chunks_mut(PIECE) {
                    prefetch(xs, LOOKAHEAD, PIECE);
                    function.apply(simd, xs, ys.lend(&mut room[..xs.len()]));
                }
            },
        );
    }
}
