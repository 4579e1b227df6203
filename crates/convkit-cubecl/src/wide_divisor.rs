//! Division of any index by a multiplication and a shift. A GPU has no instruction for it.

use cubecl::prelude::*;

use crate::argument::kernel_argument;

/// Both numbers of a division stay below `2^BITS`.
const BITS: u32 = 31;

kernel_argument! {
    WideDivisor as WideDivisorLaunch {
        value: u32,
        multiplier: u32,
        shift: u32,
    }
}

impl WideDivisor {
    pub(crate) fn new(value: usize) -> Self {
        assert!((1..1 << BITS).contains(&value), "{value} is no divisor of an index");
        let shift = value.next_power_of_two().ilog2();
        let multiplier = (1u64 << (BITS + shift)).div_ceil(value as u64);
        Self { value: value as u32, multiplier: multiplier as u32, shift }
    }
}

/// Of a `number` below 2^31.
#[cube]
pub(crate) fn quotient(number: u32, divisor: WideDivisor) -> u32 {
    (number << 1u32).mul_hi(divisor.multiplier) >> divisor.shift
}

/// The quotient and the remainder of a `number` below 2^31.
#[cube]
pub(crate) fn div_rem(number: u32, divisor: WideDivisor) -> (u32, u32) {
    let whole = quotient(number, divisor);
    (whole, number - whole * divisor.value)
}

/// Of a `number` below 2^31.
#[cube]
pub(crate) fn remainder(number: u32, divisor: WideDivisor) -> u32 {
    number - quotient(number, divisor) * divisor.value
}

#[test]
fn quotients_are_exact_up_to_the_largest_index() {
    let largest = (1u64 << BITS) - 1;
    let near_powers = (2..BITS).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
    for value in (1..600).chain(near_powers).chain([1_000_003, largest]) {
        let WideDivisor { multiplier, shift, .. } = WideDivisor::new(value as usize);
        // The error grows with the number, and shows first just before a multiple.
        let last_multiple = largest / value * value;
        for number in [0, value - 1, value, last_multiple - 1, last_multiple, largest] {
            assert_eq!((2 * number * u64::from(multiplier)) >> (32 + shift), number / value);
        }
    }
}
