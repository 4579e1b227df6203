//! Structs of operands, and their conversion to and from a list of named ones.

use super::named::Operands;

/// The most fields in one struct of operands. Autodiff gives every step this many parents.
pub const MOST_SLOTS: usize = 8;

/// A struct with a field for each operand. [`slots!`](crate::slots) declares one.
pub trait Slots<T, I>: Sized {
    /// Those that are present, under the names of their fields.
    fn into_named(self) -> Operands<T, I>;

    /// The inverse of [`Self::into_named`].
    ///
    /// # Panics
    ///
    /// If a field that is not an `Option` has no operand of its name and kind.
    fn from_named(named: Operands<T, I>) -> Self;
}

/// Declares a struct of operands. A field's type is `T`, `I`, or an `Option` of either.
#[macro_export]
macro_rules! slots {
    (
        $(#[$doc:meta])*
        $name:ident<$($parameter:ident),+> {
            $($(#[$field_doc:meta])* $field:ident: $type:ident $(<$inner:ident>)?,)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name<$($parameter),+> {
            $($(#[$field_doc])* pub $field: $type $(<$inner>)?,)+
        }

        const _: () = assert!([$(stringify!($field)),+].len() <= $crate::operator::MOST_SLOTS);

        impl<T, I> $crate::operator::Slots<T, I> for $name<$($parameter),+> {
            fn into_named(self) -> $crate::operator::Operands<T, I> {
                let slots = [$(
                    $crate::slots!(@put $type $($inner)?, self.$field)
                        .map(|operand| (stringify!($field), operand))
                ),+];
                slots.into_iter().flatten().collect()
            }

            fn from_named(mut named: $crate::operator::Operands<T, I>) -> Self {
                Self { $($field: $crate::slots!(@take $type $($inner)?, named, $field),)+ }
            }
        }
    };
    (@put Option T, $slot:expr) => { $slot.map($crate::operator::Operand::Float) };
    (@put Option I, $slot:expr) => { $slot.map($crate::operator::Operand::Index) };
    (@put $kind:ident, $slot:expr) => { $crate::slots!(@put Option $kind, Some($slot)) };
    (@take Option T, $named:ident, $field:ident) => {
        $named.take(stringify!($field)).and_then($crate::operator::Operand::float)
    };
    (@take Option I, $named:ident, $field:ident) => {
        $named.take(stringify!($field)).and_then($crate::operator::Operand::index)
    };
    (@take $kind:ident, $named:ident, $field:ident) => {
        $crate::slots!(@take Option $kind, $named, $field)
            .expect(concat!("an operand named ", stringify!($field)))
    };
}
