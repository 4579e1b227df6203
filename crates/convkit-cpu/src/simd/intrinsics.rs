//! What every hardware instruction set has in common.

/// Declares `$proof`, which only `detect` can make, and `$simd<T>`, which only a proof can make.
macro_rules! instruction_set {
    ($simd:ident, $proof:ident, $detected:expr) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $proof(());

        #[derive(Clone, Copy)]
        pub(crate) struct $simd<T>(std::marker::PhantomData<T>);

        impl $proof {
            pub(crate) fn detect() -> Option<Self> {
                $detected.then_some(Self(()))
            }

            pub(crate) fn of<T>(self) -> $simd<T> {
                $simd(std::marker::PhantomData)
            }
        }
    };
}

/// Implements `Simd` for `$simd<$float>` from the names of its intrinsics.
macro_rules! vectors {
    (
        $simd:ident<$float:ty>: $vector:ident($register:ty) x $registers:literal, $features:literal,
        $splat:path, $add:path, $sub:path, $mul:path, $mul_add:path;
        $($overrides:item)*
    ) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $vector($register);

        // SAFETY: a register of floats has no padding, and any bits are valid.
        unsafe impl bytemuck::Zeroable for $vector {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for $vector {}

        impl super::Simd for $simd<$float> {
            type Elem = $float;
            type Vector = $vector;

            const REGISTERS: usize = $registers;
            const FUSES: bool = true;

            #[inline(always)]
            fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R {
                // Never inlined, so that each kernel gets all the registers.
                #[inline(never)]
                #[target_feature(enable = $features)]
                fn enabled<R>(kernel: impl FnOnce() -> R) -> R {
                    kernel()
                }
                // SAFETY: `self` proves that the processor has the features.
                unsafe { enabled(kernel) }
            }

            #[inline(always)]
            fn splat(self, value: $float) -> $vector {
                // SAFETY: as in `vectorize`.
                $vector(unsafe { $splat(value) })
            }

            #[inline(always)]
            fn add(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as in `vectorize`.
                $vector(unsafe { $add(a.0, b.0) })
            }

            #[inline(always)]
            fn sub(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as in `vectorize`.
                $vector(unsafe { $sub(a.0, b.0) })
            }

            #[inline(always)]
            fn mul(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as in `vectorize`.
                $vector(unsafe { $mul(a.0, b.0) })
            }

            #[inline(always)]
            fn mul_add(self, a: $vector, b: $vector, c: $vector) -> $vector {
                // SAFETY: as in `vectorize`.
                $vector(unsafe { $mul_add(a.0, b.0, c.0) })
            }

            $($overrides)*
        }
    };
}
