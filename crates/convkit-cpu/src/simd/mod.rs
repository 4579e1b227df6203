//! The few vector operations that the kernels need, and the choice of instruction set.

#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[macro_use]
mod intrinsics;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::Element;

/// An instruction set, for one element type. Holding a value proves that the processor has it.
pub(crate) trait Simd: Copy + Send + Sync + 'static {
    type Elem: Element;
    type Vector: Pod + Send + Sync;

    const NAME: &str;
    const LANES: usize = size_of::<Self::Vector>() / size_of::<Self::Elem>();
    /// Vector registers, which bound a microkernel's tile.
    const REGISTERS: usize;

    /// Runs `kernel` with the instruction set enabled. The closure, and all that it calls with
    /// vectors, must be `#[inline(always)]`, or each operation becomes a function call.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: Self::Elem) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        Zeroable::zeroed()
    }

    /// The first `LANES` of `values`.
    #[inline(always)]
    fn load(self, values: &[Self::Elem]) -> Self::Vector {
        bytemuck::pod_read_unaligned(cast_slice(&values[..Self::LANES]))
    }

    /// Overwrites the first `LANES` of `values`.
    #[inline(always)]
    fn store(self, values: &mut [Self::Elem], vector: Self::Vector) {
        values[..Self::LANES].copy_from_slice(cast_slice(&[vector]));
    }

    /// Lanes 0, 2, 4, .. of `a`, then those of `b`.
    #[inline(always)]
    fn even_lanes(self, a: Self::Vector, b: Self::Vector) -> Self::Vector {
        let both = [a, b];
        let mut even = [a];
        for (lane, value) in cast_slice_mut(&mut even).iter_mut().enumerate() {
            *value = cast_slice::<_, Self::Elem>(&both)[2 * lane];
        }
        even[0]
    }

    /// Four columns of a matrix with one row for each lane.
    ///
    /// # Safety
    ///
    /// `first + lane * pitch` must be readable for four elements, for every lane.
    #[inline(always)]
    unsafe fn load_columns(self, first: *const Self::Elem, pitch: usize) -> [Self::Vector; 4] {
        let mut columns = [self.zero(); 4];
        let elements: &mut [Self::Elem] = cast_slice_mut(&mut columns);
        for lane in 0..Self::LANES {
            for column in 0..4 {
                // SAFETY: one of the elements that the caller vouches for.
                elements[column * Self::LANES + lane] =
                    unsafe { *first.add(lane * pitch + column) };
            }
        }
        columns
    }

    /// The inverse of [`Self::load_columns`].
    ///
    /// # Safety
    ///
    /// `first + lane * pitch` must be writable for four elements, for every lane.
    #[inline(always)]
    unsafe fn store_columns(
        self,
        first: *mut Self::Elem,
        pitch: usize,
        columns: [Self::Vector; 4],
    ) {
        let elements: &[Self::Elem] = cast_slice(&columns);
        for lane in 0..Self::LANES {
            for column in 0..4 {
                // SAFETY: one of the elements that the caller vouches for.
                unsafe {
                    first.add(lane * pitch + column).write(elements[column * Self::LANES + lane])
                };
            }
        }
    }
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    #[cfg(target_arch = "x86_64")]
    Avx512(x86::HasAvx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::HasAvx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::HasNeon),
    Portable,
    /// Slow, but as wide as AVX-512, so that any machine can test the kernels' tiles at that width.
    #[cfg(debug_assertions)]
    Wide,
}

impl Isa {
    /// The fastest one, or the fastest up to the one that `CONVKIT_MAX_ISA` names.
    ///
    /// # Panics
    ///
    /// If that variable names no instruction set.
    pub fn best() -> Self {
        static BEST: LazyLock<Result<Isa, String>> = LazyLock::new(|| {
            Isa::up_to(&std::env::var_os("CONVKIT_MAX_ISA").unwrap_or_default().to_string_lossy())
        });
        BEST.clone().unwrap_or_else(|problem| panic!("{problem}"))
    }

    /// The fastest one that is no wider than `limit`, which may be empty.
    fn up_to(limit: &str) -> Result<Self, String> {
        const WIDEST_FIRST: [&str; 4] = ["avx512", "avx2", "neon", "portable"];
        let first = WIDEST_FIRST
            .iter()
            .position(|name| limit.is_empty() || name.eq_ignore_ascii_case(limit))
            .ok_or_else(|| {
                format!("CONVKIT_MAX_ISA is {limit:?}; it must be one of {WIDEST_FIRST:?}")
            })?;
        let allowed = Self::available().find(|isa| WIDEST_FIRST[first..].contains(&isa.name()));
        Ok(allowed.unwrap_or(Self(Token::Portable)))
    }

    fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
            #[cfg(debug_assertions)]
            Token::Wide => "wide",
        }
    }

    /// All of them, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            x86::HasAvx512::detect().map(Token::Avx512),
            #[cfg(target_arch = "x86_64")]
            x86::HasAvx2::detect().map(Token::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::HasNeon::detect().map(Token::Neon),
            Some(Token::Portable),
            #[cfg(debug_assertions)]
            Some(Token::Wide),
        ];
        detected.into_iter().flatten().map(Self)
    }
}

/// Evaluates `$body` with `$simd` bound to the [`Simd`] of `$isa` and `$float`.
macro_rules! with_simd {
    ($isa:expr, $float:ty, |$simd:ident| $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx512(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Token::Avx2(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Token::Neon(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            $crate::simd::Token::Portable => {
                let $simd =
                    $crate::simd::portable::Portable::<$float, { 16 / size_of::<$float>() }>::new();
                $body
            }
            #[cfg(debug_assertions)]
            $crate::simd::Token::Wide => {
                let $simd =
                    $crate::simd::portable::Portable::<$float, { 64 / size_of::<$float>() }>::new();
                $body
            }
        }
    };
}
pub(crate) use with_simd;

#[test]
fn a_limit_picks_that_instruction_set_or_a_narrower_one() {
    let picked = |limit| Isa::up_to(limit).map(Isa::name);
    let fastest = Isa::available().next().unwrap().name();
    assert_eq!(picked(""), Ok(fastest));
    assert_eq!(picked("AVX512"), Ok(fastest));
    assert_eq!(picked("avx2"), Ok(if fastest == "avx512" { "avx2" } else { fastest }));
    assert_eq!(picked("portable"), Ok("portable"));
    assert!(picked("sse").unwrap_err().starts_with("CONVKIT_MAX_ISA is \"sse\""));
}
