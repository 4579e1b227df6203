//! Moves rows that are too short to be worth a call to `memcpy`.

#![allow(unsafe_code)]

use crate::simd::Simd;

/// Copies `values` to `destination`. The last vector overlaps the one before it.
///
/// # Safety
///
/// `destination` must be writable for `values.len()` elements, none of them in `values`.
#[inline(always)]
pub(crate) unsafe fn copy_to<S: Simd>(values: &[S::Elem], destination: *mut S::Elem) {
    // SAFETY: the caller's contract, and each arm's piece fits the length.
    unsafe {
        match values.len() {
            len if len >= S::LANES => in_pieces::<_, S::Vector>(values, destination),
            4.. => in_pieces::<_, [S::Elem; 4]>(values, destination),
            _ => in_pieces::<_, S::Elem>(values, destination),
        }
    }
}

/// As [`copy_to`], for up to a vector's values of a half type.
///
/// # Safety
///
/// As for [`copy_to`].
#[inline(always)]
pub(crate) unsafe fn copy_bits(bits: &[u16], destination: *mut u16) {
    // SAFETY: the caller's contract, and each arm's piece fits the length.
    unsafe {
        match bits.len() {
            16.. => in_pieces::<_, [u16; 16]>(bits, destination),
            8.. => in_pieces::<_, [u16; 8]>(bits, destination),
            4.. => in_pieces::<_, [u16; 4]>(bits, destination),
            _ => in_pieces::<_, u16>(bits, destination),
        }
    }
}

/// # Safety
///
/// As for [`copy_to`], and `values` is at least one `Piece` long.
#[inline(always)]
unsafe fn in_pieces<T, Piece>(values: &[T], destination: *mut T) {
    let piece = size_of::<Piece>() / size_of::<T>();
    for i in 0..values.len().div_ceil(piece) {
        let at = (i * piece).min(values.len() - piece);
        // SAFETY: `at + piece <= values.len()`.
        unsafe {
            let loaded = values.as_ptr().add(at).cast::<Piece>().read_unaligned();
            destination.add(at).cast::<Piece>().write_unaligned(loaded);
        }
    }
}

/// Overwrites as many of `slots` as `vector` has lanes for.
#[inline(always)]
pub(crate) fn store_first<S: Simd>(simd: S, slots: &mut [S::Elem], vector: S::Vector) {
    if slots.len() >= S::LANES {
        simd.store(slots, vector);
    } else {
        // SAFETY: they are the slice's own, and fewer than the lanes.
        unsafe { simd.store_partial(slots.as_mut_ptr(), slots.len(), vector) };
    }
}

/// Where each vector starts in a row of `len`, which holds at least one. The last vector overlaps
/// the one before it.
#[inline(always)]
pub(crate) fn vector_starts<S: Simd>(len: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(S::LANES)).map(move |vector| (vector * S::LANES).min(len - S::LANES))
}

/// Fills `row` with every `step`th element of `source`.
#[inline(always)]
pub(crate) fn gather<S: Simd>(simd: S, row: &mut [S::Elem], source: &[S::Elem], step: usize) {
    let len = row.len();
    if step == 1 {
        // SAFETY: `row` is `len` long and borrowed apart from `source`.
        unsafe { copy_to::<S>(&source[..len], row.as_mut_ptr()) };
    } else if step == 2 && len >= S::LANES && source.len() >= 2 * len {
        for at in vector_starts::<S>(len) {
            let pairs = &source[2 * at..][..2 * S::LANES];
            simd.store(
                &mut row[at..],
                simd.even_lanes(simd.load(pairs), simd.load(&pairs[S::LANES..])),
            );
        }
    } else {
        for (i, slot) in row.iter_mut().enumerate() {
            *slot = source[i * step];
        }
    }
}

/// Fills `row` by taking one value in turn from each of `phases` rows. It must run within `vectorize`.
#[inline(always)]
pub(crate) fn interleave<'a, T: Copy + 'a>(
    row: &mut [T],
    phases: usize,
    of_phase: impl Fn(usize) -> &'a [T],
) {
    /// With a constant count, the compiler turns it into shuffles.
    #[inline(always)]
    fn by_shuffles<'a, T: Copy + 'a, const PHASES: usize>(
        row: &mut [T],
        of_phase: impl Fn(usize) -> &'a [T],
    ) {
        let cells = row.as_chunks_mut::<PHASES>().0;
        let mut rows: [&[T]; PHASES] = [&[]; _];
        for (phase, row) in rows.iter_mut().enumerate() {
            *row = &of_phase(phase)[..cells.len()];
        }
        for (cell, slots) in cells.iter_mut().enumerate() {
            *slots = std::array::from_fn(|phase| rows[phase][cell]);
        }
    }
    match phases {
        2 => by_shuffles::<_, 2>(row, of_phase),
        4 => by_shuffles::<_, 4>(row, of_phase),
        8 => by_shuffles::<_, 8>(row, of_phase),
        _ => {
            for phase in 0..phases {
                row[phase..]
                    .iter_mut()
                    .step_by(phases)
                    .zip(of_phase(phase))
                    .for_each(|(slot, &value)| *slot = value);
            }
        }
    }
}

/// Adds `row` to every `step`th element of `sums`.
#[inline(always)]
pub(crate) fn add_row<S: Simd>(simd: S, sums: &mut [S::Elem], row: &[S::Elem], step: usize) {
    if step == 1 && row.len() >= S::LANES {
        let sums = &mut sums[..row.len()];
        let last = row.len() - S::LANES;
        // It overlaps the vector before it, so it is summed before that one is stored.
        let tail = simd.add(simd.load(&sums[last..]), simd.load(&row[last..]));
        for (sums, values) in sums.chunks_exact_mut(S::LANES).zip(row.chunks_exact(S::LANES)) {
            simd.store(sums, simd.add(simd.load(sums), simd.load(values)));
        }
        simd.store(&mut sums[last..], tail);
    } else {
        for (i, &value) in row.iter().enumerate() {
            sums[i * step] += value;
        }
    }
}

/// As [`copy_to`], but past the cache where the alignment allows. That saves reading each cache
/// line before it is overwritten.
///
/// # Safety
///
/// As for [`copy_to`], and this thread must call [`finish_streams`] before the values are read.
#[inline(always)]
pub(crate) unsafe fn stream_to<S: Simd>(values: &[S::Elem], destination: *mut S::Elem) {
    #[cfg(target_arch = "x86_64")]
    if (destination.addr() | size_of_val(values)).is_multiple_of(16) {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
        for piece in 0..size_of_val(values) / 16 {
            // SAFETY: the caller's contract, and aligned by the check above.
            unsafe {
                let loaded = _mm_loadu_si128(values.as_ptr().cast::<__m128i>().add(piece));
                _mm_stream_si128(destination.cast::<__m128i>().add(piece), loaded);
            }
        }
        return;
    }
    // SAFETY: the caller's contract.
    unsafe { copy_to::<S>(values, destination) };
}

/// Orders this thread's streamed writes before all that it does next.
pub(crate) fn finish_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
