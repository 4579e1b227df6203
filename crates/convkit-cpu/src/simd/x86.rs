//! AVX2 and AVX-512.
//!
//! Columns are transposed as 4x4 blocks inside each 128-bit lane. The loads and stores put each row
//! in its lane, which is cheaper than shuffling across lanes.

use std::arch::x86_64::*;
use std::ops::Range;

use super::Square;
use crate::half_types::{HalfType, QUIET};
use crate::unroll::unroll;

instruction_set!(
    Avx2,
    HasAvx2,
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c")
);
instruction_set!(
    Avx512,
    HasAvx512,
    HasAvx2::detect().is_some() && is_x86_feature_detected!("avx512f")
);

macro_rules! transpose_lanes {
    ($rows:expr, $low:ident, $high:ident, $shuffle:ident) => {{
        let [a, b, c, d] = $rows;
        let ab01 = $low(a, b);
        let ab23 = $high(a, b);
        let cd01 = $low(c, d);
        let cd23 = $high(c, d);
        [
            $shuffle::<0x44>(ab01, cd01),
            $shuffle::<0xee>(ab01, cd01),
            $shuffle::<0x44>(ab23, cd23),
            $shuffle::<0xee>(ab23, cd23),
        ]
    }};
}

/// A bit for each of the first `count` of 16 lanes.
#[inline(always)]
fn first_bits(count: usize) -> __mmask16 {
    ((1u32 << count.min(16)) - 1) as __mmask16
}

/// All ones in each of the first `count` of 8 lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn first_lanes(count: usize) -> __m256i {
    let count = _mm256_set1_epi32(count.min(8) as i32);
    _mm256_cmpgt_epi32(count, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

#[inline]
#[target_feature(enable = "avx2")]
fn sum_of_8(vector: __m256) -> f32 {
    let four = _mm_add_ps(_mm256_castps256_ps128(vector), _mm256_extractf128_ps::<1>(vector));
    let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
}

/// Rounds as `half_types::to_bf16` does.
#[inline]
#[target_feature(enable = "avx2")]
fn bf16_of_8(vector: __m256) -> __m128i {
    let bits = _mm256_castps_si256(vector);
    let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
    let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), is_odd);
    let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(QUIET as i32));
    let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(vector, vector));
    let upper = _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan));
    _mm_packus_epi32(_mm256_castsi256_si128(upper), _mm256_extracti128_si256::<1>(upper))
}

/// As [`bf16_of_8`].
#[inline]
#[target_feature(enable = "avx512f")]
fn bf16_of_16(vector: __m512) -> __m256i {
    let bits = _mm512_castps_si512(vector);
    let is_odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
    let rounded = _mm512_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), is_odd);
    let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(vector, vector);
    let kept = _mm512_mask_or_epi32(rounded, is_nan, bits, _mm512_set1_epi32(QUIET as i32));
    _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(kept))
}

vectors! {
    Avx2<f32>: F32x8(__m256) x 16, "avx2,fma,f16c",
    _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_fmadd_ps;

    const PERMUTES: bool = true;

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> F32x8 {
        // SAFETY: `self` proves AVX2, and the mask leaves out all that is past the slice.
        F32x8(unsafe { _mm256_maskload_ps(values.as_ptr(), first_lanes(values.len())) })
    }

    #[inline(always)]
    unsafe fn store_partial(self, first: *mut f32, len: usize, vector: F32x8) {
        // SAFETY: `self` proves AVX2, and the caller vouches for what the mask leaves in.
        unsafe { _mm256_maskstore_ps(first, first_lanes(len), vector.0) }
    }

    #[inline(always)]
    fn widen(self, half: HalfType, bits: &[u16]) -> F32x8 {
        // SAFETY: `self` proves AVX2 and F16C, and the slice holds what is loaded.
        unsafe {
            let bits = _mm_loadu_si128(bits[..8].as_ptr().cast());
            F32x8(match half {
                HalfType::F16 => _mm256_cvtph_ps(bits),
                HalfType::Bf16 => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits))),
            })
        }
    }

    #[inline(always)]
    fn narrow(self, half: HalfType, vector: F32x8) -> Square<u16> {
        // SAFETY: `self` proves AVX2 and F16C.
        unsafe {
            let bits = match half {
                HalfType::F16 => _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(vector.0),
                HalfType::Bf16 => bf16_of_8(vector.0),
            };
            bytemuck::cast(_mm256_zextsi128_si256(bits))
        }
    }

    #[inline(always)]
    fn keep(self, vector: F32x8, lanes: Range<usize>) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let mask = _mm256_andnot_si256(first_lanes(lanes.start), first_lanes(lanes.end));
            F32x8(_mm256_and_ps(vector.0, _mm256_castsi256_ps(mask)))
        }
    }

    #[inline(always)]
    fn clamp(self, x: F32x8, [low, high]: [F32x8; 2]) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        F32x8(unsafe { _mm256_min_ps(high.0, _mm256_max_ps(low.0, x.0)) })
    }

    #[inline(always)]
    fn unclamped(self, x: F32x8, [low, high]: [F32x8; 2], grad: F32x8) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let is_low = _mm256_cmp_ps::<_CMP_LE_OQ>(x.0, low.0);
            let is_high = _mm256_cmp_ps::<_CMP_GE_OQ>(x.0, high.0);
            F32x8(_mm256_andnot_ps(_mm256_or_ps(is_low, is_high), grad.0))
        }
    }

    #[inline(always)]
    fn sum_lanes(self, vector: F32x8) -> f32 {
        // SAFETY: `self` proves AVX2.
        unsafe { sum_of_8(vector.0) }
    }

    #[inline(always)]
    fn permute(self, [low, high]: [F32x8; 2], indices: F32x8, fill: F32x8) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let words = _mm256_castps_si256(indices.0);
            // A blend reads the sign bit, to which this moves the bit that tells the two vectors apart.
            let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(words));
            let low = _mm256_permutevar8x32_ps(low.0, words);
            let high = _mm256_permutevar8x32_ps(high.0, words);
            F32x8(_mm256_blendv_ps(_mm256_blendv_ps(low, high, is_high), fill.0, indices.0))
        }
    }

    #[inline(always)]
    fn beats(self, [rival, rival_tag]: [F32x8; 2], [leader, tag]: [F32x8; 2]) -> [F32x8; 2] {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(rival.0, rival.0);
            let wins = _mm256_or_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(rival.0, leader.0), is_nan);
            [F32x8(_mm256_blendv_ps(leader.0, rival.0, wins)), F32x8(_mm256_blendv_ps(tag.0, rival_tag.0, wins))]
        }
    }

    #[inline(always)]
    fn even_lanes(self, a: F32x8, b: F32x8) -> F32x8 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let pairs = _mm256_castps_pd(_mm256_shuffle_ps::<0x88>(a.0, b.0));
            F32x8(_mm256_castpd_ps(_mm256_permute4x64_pd::<0xd8>(pairs)))
        }
    }

    #[inline(always)]
    fn transpose(self, rows: Square<F32x8>) -> Square<F32x8> {
        let mut columns = rows;
        // SAFETY: `self` proves AVX2.
        unsafe {
            let [a, b, c, d, e, f, g, h, ..] = rows;
            let top = transpose_lanes!([a.0, b.0, c.0, d.0], _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps);
            let bottom = transpose_lanes!([e.0, f.0, g.0, h.0], _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps);
            unroll!(I in [0, 1, 2, 3] => {
                columns[I] = F32x8(_mm256_permute2f128_ps::<0x20>(top[I], bottom[I]));
                columns[I + 4] = F32x8(_mm256_permute2f128_ps::<0x31>(top[I], bottom[I]));
            });
        }
        columns
    }

    #[inline(always)]
    unsafe fn load_columns(self, first: *const f32, pitch: usize) -> [F32x8; 4] {
        // SAFETY: `self` proves AVX2, and the caller vouches for the eight rows.
        unsafe {
            let mut rows = [_mm256_setzero_ps(); 4];
            for (i, row) in rows.iter_mut().enumerate() {
                *row = _mm256_loadu2_m128(first.add((i + 4) * pitch), first.add(i * pitch));
            }
            let [a, b, c, d] = transpose_lanes!(rows, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps);
            [F32x8(a), F32x8(b), F32x8(c), F32x8(d)]
        }
    }

    #[inline(always)]
    unsafe fn store_columns(self, first: *mut f32, pitch: usize, [a, b, c, d]: [F32x8; 4]) {
        // SAFETY: `self` proves AVX2, and the caller vouches for the eight rows.
        unsafe {
            let columns = [a.0, b.0, c.0, d.0];
            let rows = transpose_lanes!(columns, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps);
            for (i, &row) in rows.iter().enumerate() {
                _mm256_storeu2_m128(first.add((i + 4) * pitch), first.add(i * pitch), row);
            }
        }
    }
}

vectors! {
    Avx2<f64>: F64x4(__m256d) x 16, "avx2,fma",
    _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_fmadd_pd;
}

vectors! {
    Avx512<f32>: F32x16(__m512) x 32, "avx512f,avx2,fma",
    _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_fmadd_ps;

    const PERMUTES: bool = true;

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> F32x16 {
        // SAFETY: `self` proves AVX-512, and the mask leaves out all that is past the slice.
        F32x16(unsafe { _mm512_maskz_loadu_ps(first_bits(values.len()), values.as_ptr()) })
    }

    #[inline(always)]
    unsafe fn store_partial(self, first: *mut f32, len: usize, vector: F32x16) {
        // SAFETY: `self` proves AVX-512, and the caller vouches for what the mask leaves in.
        unsafe { _mm512_mask_storeu_ps(first, first_bits(len), vector.0) }
    }

    #[inline(always)]
    fn widen(self, half: HalfType, bits: &[u16]) -> F32x16 {
        // SAFETY: `self` proves AVX-512, and the slice holds what is loaded.
        unsafe {
            let bits = _mm256_loadu_si256(bits[..16].as_ptr().cast());
            F32x16(match half {
                HalfType::F16 => _mm512_cvtph_ps(bits),
                HalfType::Bf16 => _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits))),
            })
        }
    }

    #[inline(always)]
    fn narrow(self, half: HalfType, vector: F32x16) -> Square<u16> {
        // SAFETY: `self` proves AVX-512.
        bytemuck::cast(unsafe {
            match half {
                HalfType::F16 => _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(vector.0),
                HalfType::Bf16 => bf16_of_16(vector.0),
            }
        })
    }

    #[inline(always)]
    fn keep(self, vector: F32x16, lanes: Range<usize>) -> F32x16 {
        let mask = first_bits(lanes.end) & !first_bits(lanes.start);
        // SAFETY: `self` proves AVX-512.
        F32x16(unsafe { _mm512_maskz_mov_ps(mask, vector.0) })
    }

    #[inline(always)]
    fn clamp(self, x: F32x16, [low, high]: [F32x16; 2]) -> F32x16 {
        // SAFETY: `self` proves AVX-512.
        F32x16(unsafe { _mm512_min_ps(high.0, _mm512_max_ps(low.0, x.0)) })
    }

    #[inline(always)]
    fn unclamped(self, x: F32x16, [low, high]: [F32x16; 2], grad: F32x16) -> F32x16 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let is_above = _mm512_cmp_ps_mask::<_CMP_NLE_UQ>(x.0, low.0);
            let is_between = _mm512_mask_cmp_ps_mask::<_CMP_NGE_UQ>(is_above, x.0, high.0);
            F32x16(_mm512_maskz_mov_ps(is_between, grad.0))
        }
    }

    #[inline(always)]
    fn sum_lanes(self, vector: F32x16) -> f32 {
        // SAFETY: `self` proves AVX-512, and with it AVX2.
        unsafe {
            let high = _mm256_castpd_ps(_mm512_extractf64x4_pd::<1>(_mm512_castps_pd(vector.0)));
            sum_of_8(_mm256_add_ps(_mm512_castps512_ps256(vector.0), high))
        }
    }

    #[inline(always)]
    fn permute(self, [low, high]: [F32x16; 2], indices: F32x16, fill: F32x16) -> F32x16 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let words = _mm512_castps_si512(indices.0);
            let is_read = _mm512_cmpge_epi32_mask(words, _mm512_setzero_si512());
            F32x16(_mm512_mask_blend_ps(is_read, fill.0, _mm512_permutex2var_ps(low.0, words, high.0)))
        }
    }

    #[inline(always)]
    fn beats(self, [rival, rival_tag]: [F32x16; 2], [leader, tag]: [F32x16; 2]) -> [F32x16; 2] {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(rival.0, rival.0);
            let wins = _mm512_cmp_ps_mask::<_CMP_GT_OQ>(rival.0, leader.0) | is_nan;
            [F32x16(_mm512_mask_blend_ps(wins, leader.0, rival.0)), F32x16(_mm512_mask_blend_ps(wins, tag.0, rival_tag.0))]
        }
    }

    #[inline(always)]
    fn even_lanes(self, a: F32x16, b: F32x16) -> F32x16 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            F32x16(_mm512_permutex2var_ps(a.0, even, b.0))
        }
    }

    #[inline(always)]
    fn transpose(self, rows: Square<F32x16>) -> Square<F32x16> {
        let mut columns = rows;
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let mut fours = [[_mm512_setzero_ps(); 4]; 4];
            unroll!(I in [0, 1, 2, 3] => {
                let four = [rows[4 * I].0, rows[4 * I + 1].0, rows[4 * I + 2].0, rows[4 * I + 3].0];
                fours[I] = transpose_lanes!(four, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps);
            });
            unroll!(I in [0, 1, 2, 3] => {
                let top_even = _mm512_shuffle_f32x4::<0x88>(fours[0][I], fours[1][I]);
                let top_odd = _mm512_shuffle_f32x4::<0xdd>(fours[0][I], fours[1][I]);
                let bottom_even = _mm512_shuffle_f32x4::<0x88>(fours[2][I], fours[3][I]);
                let bottom_odd = _mm512_shuffle_f32x4::<0xdd>(fours[2][I], fours[3][I]);
                columns[I] = F32x16(_mm512_shuffle_f32x4::<0x88>(top_even, bottom_even));
                columns[I + 4] = F32x16(_mm512_shuffle_f32x4::<0x88>(top_odd, bottom_odd));
                columns[I + 8] = F32x16(_mm512_shuffle_f32x4::<0xdd>(top_even, bottom_even));
                columns[I + 12] = F32x16(_mm512_shuffle_f32x4::<0xdd>(top_odd, bottom_odd));
            });
        }
        columns
    }

    #[inline(always)]
    unsafe fn load_columns(self, first: *const f32, pitch: usize) -> [F32x16; 4] {
        // SAFETY: `self` proves AVX-512, and the caller vouches for the sixteen rows.
        unsafe {
            let mut rows = [_mm512_setzero_ps(); 4];
            for (i, row) in rows.iter_mut().enumerate() {
                *row = _mm512_castps128_ps512(_mm_loadu_ps(first.add(i * pitch)));
                *row = _mm512_insertf32x4::<1>(*row, _mm_loadu_ps(first.add((i + 4) * pitch)));
                *row = _mm512_insertf32x4::<2>(*row, _mm_loadu_ps(first.add((i + 8) * pitch)));
                *row = _mm512_insertf32x4::<3>(*row, _mm_loadu_ps(first.add((i + 12) * pitch)));
            }
            let [a, b, c, d] = transpose_lanes!(rows, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps);
            [F32x16(a), F32x16(b), F32x16(c), F32x16(d)]
        }
    }

    #[inline(always)]
    unsafe fn store_columns(self, first: *mut f32, pitch: usize, [a, b, c, d]: [F32x16; 4]) {
        // SAFETY: `self` proves AVX-512, and the caller vouches for the sixteen rows.
        unsafe {
            let columns = [a.0, b.0, c.0, d.0];
            let rows = transpose_lanes!(columns, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps);
            for (i, &row) in rows.iter().enumerate() {
                _mm_storeu_ps(first.add(i * pitch), _mm512_castps512_ps128(row));
                _mm_storeu_ps(first.add((i + 4) * pitch), _mm512_extractf32x4_ps::<1>(row));
                _mm_storeu_ps(first.add((i + 8) * pitch), _mm512_extractf32x4_ps::<2>(row));
                _mm_storeu_ps(first.add((i + 12) * pitch), _mm512_extractf32x4_ps::<3>(row));
            }
        }
    }
}

vectors! {
    Avx512<f64>: F64x8(__m512d) x 32, "avx512f,avx2,fma",
    _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_fmadd_pd;
}
