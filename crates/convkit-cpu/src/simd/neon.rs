//! NEON.

use std::arch::aarch64::*;

instruction_set!(Neon, HasNeon, std::arch::is_aarch64_feature_detected!("neon"));

#[inline]
#[target_feature(enable = "neon")]
fn mul_add_f32(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t {
    vfmaq_f32(c, a, b)
}

#[inline]
#[target_feature(enable = "neon")]
fn mul_add_f64(a: float64x2_t, b: float64x2_t, c: float64x2_t) -> float64x2_t {
    vfmaq_f64(c, a, b)
}

#[inline]
#[target_feature(enable = "neon")]
fn transpose([a, b, c, d]: [F32x4; 4]) -> [F32x4; 4] {
    let ac01 = vzip1q_f32(a.0, c.0);
    let ac23 = vzip2q_f32(a.0, c.0);
    let bd01 = vzip1q_f32(b.0, d.0);
    let bd23 = vzip2q_f32(b.0, d.0);
    [
        F32x4(vzip1q_f32(ac01, bd01)),
        F32x4(vzip2q_f32(ac01, bd01)),
        F32x4(vzip1q_f32(ac23, bd23)),
        F32x4(vzip2q_f32(ac23, bd23)),
    ]
}

vectors! {
    Neon<f32>: F32x4(float32x4_t) x 32, "neon",
    vdupq_n_f32, vaddq_f32, vsubq_f32, vmulq_f32, mul_add_f32;

    #[inline(always)]
    fn transpose(self, mut rows: super::Square<F32x4>) -> super::Square<F32x4> {
        let [a, b, c, d, ..] = rows;
        // SAFETY: `self` proves NEON.
        rows[..4].copy_from_slice(&unsafe { transpose([a, b, c, d]) });
        rows
    }

    #[inline(always)]
    unsafe fn load_columns(self, first: *const f32, pitch: usize) -> [F32x4; 4] {
        // SAFETY: `self` proves NEON, and the caller vouches for the four rows.
        unsafe { transpose([0, 1, 2, 3].map(|i| F32x4(vld1q_f32(first.add(i * pitch))))) }
    }

    #[inline(always)]
    unsafe fn store_columns(self, first: *mut f32, pitch: usize, columns: [F32x4; 4]) {
        // SAFETY: `self` proves NEON, and the caller vouches for the four rows.
        unsafe {
            for (i, row) in transpose(columns).into_iter().enumerate() {
                vst1q_f32(first.add(i * pitch), row.0);
            }
        }
    }
}

vectors! {
    Neon<f64>: F64x2(float64x2_t) x 32, "neon",
    vdupq_n_f64, vaddq_f64, vsubq_f64, vmulq_f64, mul_add_f64;
}
