//! Loops that are too long for the compiler to unroll, which would leave their sums in memory.

/// Evaluates `$body` once for each value, with `$index` as that constant.
macro_rules! unroll {
    ($index:ident in [$($value:literal),+] => $body:expr) => {
        $({
            const $index: usize = $value;
            $body;
        })+
    };
}
pub(crate) use unroll;
