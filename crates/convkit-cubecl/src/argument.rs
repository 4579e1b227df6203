//! Groups of scalars that the host fills in and kernels receive.
//!
//! Arithmetic on them wraps, so a negative number is stored as its two's complement.

use cubecl::prelude::*;

/// Declares a struct that is passed to kernels field by field.
macro_rules! kernel_argument {
    ($(#[$doc:meta])* $name:ident as $launch:ident { $($(#[$field_doc:meta])* $field:ident: $type:ident,)+ }) => {
        $(#[$doc])*
        #[derive(CubeType, CubeLaunch, Clone, Copy, Debug)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $name {
            pub(crate) fn arg<R: Runtime>(self) -> $launch<R> {
                $launch::new($(kernel_argument!(@field $type, self.$field)),+)
            }
        }
    };
    (@field u32, $value:expr) => { $value };
    (@field f32, $value:expr) => { $value };
    (@field $type:ident, $value:expr) => { $value.arg() };
}
pub(crate) use kernel_argument;

kernel_argument! {
    /// A number for the channel or batch item, and one for each spatial axis.
    Quad as QuadLaunch {
        outer: u32,
        z: u32,
        y: u32,
        x: u32,
    }
}

impl Quad {
    pub(crate) fn new(outer: usize, [z, y, x]: [usize; 3]) -> Self {
        Self { outer: outer as u32, z: z as u32, y: y as u32, x: x as u32 }
    }

    /// The pitches of row-major spatial axes of these lengths.
    pub(crate) fn dense_pitches(self, outer: usize, innermost: usize) -> Self {
        let [_, _, height, width] = self.digits();
        Self::new(outer, [height * width, width, 1].map(|pitch| pitch.wrapping_mul(innermost)))
    }

    fn digits(self) -> [usize; 4] {
        [self.outer, self.z, self.y, self.x].map(|digit| digit as usize)
    }

    pub(crate) fn volume(self) -> usize {
        self.digits().into_iter().fold(1, usize::saturating_mul)
    }

    /// The lengths that remain when only every `steps`th is taken.
    pub(crate) fn every(self, steps: Self) -> [usize; 4] {
        std::array::from_fn(|digit| self.digits()[digit].div_ceil(steps.digits()[digit]))
    }
}

kernel_argument! {
    /// A number in two parts, since most devices take no f64.
    Real as RealLaunch {
        high: f32,
        low: f32,
    }
}

impl Real {
    pub(crate) const fn new(value: f64) -> Self {
        Self { high: value as f32, low: (value - value as f32 as f64) as f32 }
    }
}

#[cube]
pub(crate) fn real<A: Float>(value: Real) -> A {
    A::cast_from(value.high) + A::cast_from(value.low)
}
