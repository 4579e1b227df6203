//! Division of small numbers by a multiplication and a shift. A GPU has no instruction for it.

use cubecl::prelude::*;

use crate::argument::kernel_argument;

/// Both numbers of a division stay below this.
const LIMIT: usize = 1 << 15;

kernel_argument! {
    Divisor as DivisorLaunch {
        value: u32,
        multiplier: u32,
        shift: u32,
    }
}

impl Divisor {
    pub(crate) fn new(value: usize) -> Self {
        assert!((1..LIMIT).contains(&value), "{value} is no small divisor");
        let shift = LIMIT.ilog2() + value.next_power_of_two().ilog2();
        Self { value: value as u32, multiplier: (1u32 << shift).div_ceil(value as u32), shift }
    }
}

/// The quotient and the remainder of a `number` below 2^15.
#[cube]
pub(crate) fn divide(number: u32, divisor: Divisor) -> (u32, u32) {
    let quotient = (number * divisor.multiplier) >> divisor.shift;
    (quotient, number - quotient * divisor.value)
}

#[test]
fn every_small_quotient_is_exact() {
    for value in (1..600).chain([4095, 4097, 16_385, LIMIT - 1]) {
        for number in 0..LIMIT as u32 {
            let value32 = value as u32;
            assert_eq!(divide(number, Divisor::new(value)), (number / value32, number % value32));
        }
    }
}
