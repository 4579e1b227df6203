//! The choice of instruction set.

use std::sync::LazyLock;

#[cfg(target_arch = "aarch64")]
use super::neon;
#[cfg(target_arch = "x86_64")]
use super::x86;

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
    #[cfg(feature = "testing")]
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

    /// Its name, as `CONVKIT_MAX_ISA` and a plan's summary spell it.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            Token::Portable => "portable",
            #[cfg(feature = "testing")]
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
            #[cfg(feature = "testing")]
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
            $crate::simd::isa::Token::Avx512(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::isa::Token::Avx2(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            #[cfg(target_arch = "aarch64")]
            $crate::simd::isa::Token::Neon(proof) => {
                let $simd = proof.of::<$float>();
                $body
            }
            $crate::simd::isa::Token::Portable => {
                let $simd =
                    $crate::simd::portable::Portable::<$float, { 16 / size_of::<$float>() }>::new();
                $body
            }
            #[cfg(feature = "testing")]
            $crate::simd::isa::Token::Wide => {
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
