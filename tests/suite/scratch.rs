//! The memory that a call needs beyond its tensors.

use std::process::Command;

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn_convkit::ops::ConvOptions;
use burn_convkit::{Algorithm, ConvkitBackend};
use peak_alloc::PeakAlloc;

use crate::support::{ALGORITHMS, train};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const LIMIT: usize = 64 << 20;

fn check<B: ConvkitBackend>(algorithm: Algorithm) {
    let volume = [1, 32, 128, 128, 128];
    let operands = [volume, [32, 32, 3, 3, 3], volume]
        .map(|shape| Tensor::<B, 5>::ones(shape, &Default::default()));
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let results =
        train(operands.clone(), ConvOptions::new().with_algorithm(algorithm).with_padding([1; 3]));
    let result_bytes: usize = results.iter().map(|result| 4 * result.shape().num_elements()).sum();
    let scratch = HEAP.peak_usage() - before - result_bytes;
    println!("{algorithm:?}: {:.1} MiB of scratch", scratch as f64 / (1 << 20) as f64);
    assert!(scratch <= LIMIT);
}

#[test]
fn training_on_a_large_volume_stays_within_the_limit() {
    // Other tests allocate too, so this one runs again in a process of its own, with many threads.
    if std::env::var_os("CONVKIT_TEST_ALONE").is_none() {
        let name = "scratch::training_on_a_large_volume_stays_within_the_limit";
        let mut alone = Command::new(std::env::current_exe().unwrap());
        alone
            .args([name, "--exact", "--nocapture"])
            .env("CONVKIT_TEST_ALONE", "1")
            .env("RAYON_NUM_THREADS", "64");
        let output = alone.output().unwrap();
        let printed =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        println!("{printed}");
        assert!(output.status.success() && printed.contains("MiB of scratch"));
        return;
    }
    for (algorithm, _) in ALGORITHMS {
        check::<Flex>(algorithm);
    }
    check::<NdArray>(Algorithm::Auto);
}
