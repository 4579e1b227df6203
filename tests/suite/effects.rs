//! What the CPU kernels do to the whole process, and that each effect can be turned off.

use burn::backend::Flex;
use burn::prelude::*;
use burn_convkit::Algorithm;
use burn_convkit::cpu::{self, Effect};
use burn_convkit::ops::{ConvOptions, conv2d};

use crate::heap::{Growth, HEAP, MIB, alone};
use crate::support::{bits, random, values};

/// What the thread pool may allocate for good when it is first used.
const POOL_STATE: usize = 64 << 10;

/// Its tensors are under 1 MiB together, and each thread that joins it takes some 400 KiB of scratch or more.
fn small_convolution() -> Tensor<Flex, 4> {
    let options = ConvOptions::new().with_algorithm(Algorithm::WinogradF2);
    conv2d(random([1, 128, 12, 12]), random([128, 128, 3, 3]), None, options)
}

fn growth_of_a_call() -> Growth {
    Growth::of(|| drop(small_convolution()))
}

fn has_spike(growth: &Growth) -> bool {
    growth.peak > 16 * MIB
}

#[test]
fn each_effect_starts_on_and_has_its_own_switch() {
    alone("effects::each_effect_starts_on_and_has_its_own_switch", 2, || {
        let off = || Effect::ALL.iter().copied().filter(|it| !it.is_on()).collect::<Vec<_>>();
        assert_eq!(off(), []);
        for &effect in Effect::ALL {
            effect.turn_off();
            assert_eq!(off(), [effect]);
            effect.turn_on();
        }
        assert_eq!(off(), []);
    });
}

#[test]
fn by_default_the_first_call_spikes_and_scratch_is_kept_until_released() {
    alone(
        "effects::by_default_the_first_call_spikes_and_scratch_is_kept_until_released",
        2,
        || {
            let before = HEAP.current_usage();
            let first = growth_of_a_call();
            // The second thread may wake too late to take any.
            assert!(has_spike(&first) && first.kept > 4 * POOL_STATE, "{first:?}");
            let second = growth_of_a_call();
            assert!(!has_spike(&second), "{second:?}");

            cpu::release_scratch();
            assert!(HEAP.current_usage() <= before + POOL_STATE);
        },
    );
}

#[test]
fn with_the_effects_off_there_is_no_spike_and_nothing_is_kept() {
    alone("effects::with_the_effects_off_there_is_no_spike_and_nothing_is_kept", 2, || {
        Effect::ALL.iter().for_each(|effect| effect.turn_off());
        let growth = growth_of_a_call();
        assert!(!has_spike(&growth) && growth.kept <= POOL_STATE, "{growth:?}");

        let without = bits(&values(small_convolution()));
        Effect::ALL.iter().for_each(|effect| effect.turn_on());
        assert!(bits(&values(small_convolution())) == without);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn huge_pages_are_asked_for_only_while_that_effect_is_on() {
    /// Whether any mapping is advised while a result of 16 MiB is alive.
    fn advises() -> bool {
        let input = Tensor::<Flex, 4>::ones([1, 1, 512, 512], &Default::default());
        let _output = conv2d(input, random([16, 1, 1, 1]), None, ConvOptions::new());
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        maps.lines().any(|line| line.starts_with("VmFlags:") && line.contains(" hg"))
    }
    alone("effects::huge_pages_are_asked_for_only_while_that_effect_is_on", 2, || {
        Effect::HugePages.turn_off();
        assert!(!advises());
        Effect::HugePages.turn_on();
        let system_has_them = std::fs::exists("/sys/kernel/mm/transparent_hugepage").unwrap();
        assert_eq!(advises(), system_has_them);
    });
}
