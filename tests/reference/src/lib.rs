//! Slow f64 answers and sample shapes for tests and kernel benchmarks. It shares no arithmetic with
//! the kernels.

mod activation;
mod cat;
mod columns;
mod compute;
pub mod conv;
mod family;
pub mod fingerprint;
mod glu;
mod huge;
mod large;
mod long_sums;
mod norm;
pub mod operands;
pub mod ops;
mod pool;
mod random;
pub mod realistic;
mod resample;
mod row;
mod sample;
pub mod shapes;
mod sparse;
pub mod sweep;
mod values;

pub use compute::compute;
pub use family::Family;
pub use fastrand::Rng;
pub use sample::Sample;
pub use values::{median_ms, random_values, relative_error, setting};

/// Makes a test of each function of a [`Family`], for each family. A function may have one attribute.
#[macro_export]
macro_rules! for_every_family {
    ($($(#[$attribute:meta])? $test:ident),+ $(,)?) => {
        $(mod $test {
            $crate::for_every_family!(@ $(#[$attribute])? $test, conv, Conv);
            $crate::for_every_family!(@ $(#[$attribute])? $test, winograd, Winograd);
            $crate::for_every_family!(@ $(#[$attribute])? $test, sparse, Sparse);
            $crate::for_every_family!(@ $(#[$attribute])? $test, row, Row);
            $crate::for_every_family!(@ $(#[$attribute])? $test, columns, Columns);
            $crate::for_every_family!(@ $(#[$attribute])? $test, norm, Norm);
            $crate::for_every_family!(@ $(#[$attribute])? $test, fused, Fused);
            $crate::for_every_family!(@ $(#[$attribute])? $test, pool, Pool);
            $crate::for_every_family!(@ $(#[$attribute])? $test, resample, Resample);
            $crate::for_every_family!(@ $(#[$attribute])? $test, activation, Activation);
        })+
    };
    (@ $(#[$attribute:meta])? $test:ident, $name:ident, $family:ident) => {
        #[test]
        $(#[$attribute])?
        fn $name() {
            super::$test($crate::Family::$family);
        }
    };
}
