//! The memory that calls need beyond their tensors, and that they keep.

use std::process::Command;

use burn::backend::{Autodiff, Flex, NdArray};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn_convkit::ops::ConvOptions;
use burn_convkit::sparse::{Merge, SparseTensor, Voxels};
use burn_convkit::{Activation, Algorithm, ConvkitBackend};
use convkit_geometry::Op;
use convkit_geometry::norm::Sets;
use convkit_geometry::row::RowRequest;
use convkit_reference::Rng;
use convkit_reference::ops::{self, BOTH};
use convkit_reference::shapes::Shape;
use peak_alloc::PeakAlloc;

use crate::sparse_networks::MinkUNet;
use crate::support::{ALGORITHMS, train};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MIB: usize = 1 << 20;

/// Other tests allocate too, so test `name` runs again in a process of its own.
fn alone(name: &str, threads: usize, test: impl FnOnce()) {
    if std::env::var_os("CONVKIT_TEST_ALONE").is_some() {
        return test();
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args([&format!("memory::{name}"), "--exact", "--nocapture"]);
    let output = again
        .env("CONVKIT_TEST_ALONE", "1")
        .env("RAYON_NUM_THREADS", threads.to_string())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{printed}");
    assert!(output.status.success() && printed.contains(" 1 passed"));
}

/// `call` returns the elements of its results, which it keeps until then.
#[track_caller]
fn assert_little_scratch(subject: &str, call: impl FnOnce() -> usize) {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let results = call() * size_of::<f32>();
    let scratch = HEAP.peak_usage().saturating_sub(before + results);
    println!("{subject}: {:.1} MiB of scratch", scratch as f64 / MIB as f64);
    assert!(scratch <= 64 * MIB);
}

fn train_on_a_volume<B: ConvkitBackend>(algorithm: Algorithm) {
    let volume = [1, 32, 128, 128, 128];
    let operands = [volume, [32, 32, 3, 3, 3], volume]
        .map(|shape| Tensor::<B, 5>::ones(shape, &Default::default()));
    assert_little_scratch(&format!("{algorithm:?}"), || {
        let results = train(
            operands.clone(),
            ConvOptions::new().with_algorithm(algorithm).with_padding([1; 3]),
        );
        results.iter().map(|result| result.shape().num_elements()).sum()
    });
}

#[test]
fn a_large_convolution_needs_little_scratch() {
    alone("a_large_convolution_needs_little_scratch", 64, || {
        ALGORITHMS.into_iter().for_each(|(algorithm, _)| train_on_a_volume::<Flex>(algorithm));
        train_on_a_volume::<NdArray>(Algorithm::Auto);
    });
}

#[test]
fn the_other_dense_operators_need_little_scratch() {
    const LEN: usize = 24 << 20;
    alone("the_other_dense_operators_need_little_scratch", 64, || {
        let filter = |first, channels, dilation| {
            let request =
                RowRequest { dilation, activation: Activation::Silu, ..ops::causal(5, first) };
            ops::row(ops::row_geometry(request, [1, channels, LEN / channels], 5), BOTH)
        };
        let line = ops::columns_geometry(&Shape::new(1, [1, 1], [1, 1, LEN], [1, 1, 2]), 1)
            .with_average(true);
        let norm = |sets, shape: &[usize]| ops::norm(sets, shape, Activation::Relu, BOTH);
        let ops = [
            filter(true, 1, 1 << 20),
            filter(false, 256, 1),
            filter(false, 64, 4096),
            vec![Op::Unfold(line), Op::Fold(line)],
            norm(Sets::Groups(4), &[1, 16, LEN / 16]),
            norm(Sets::Channels, &[LEN / 32, 32]),
        ];
        for op in ops.concat() {
            let ones =
                |len| Tensor::<Flex, 1>::ones([len], &Default::default()).into_primitive().tensor();
            let operands: Vec<_> = op.operand_lens().0.into_iter().map(ones).collect();
            assert_little_scratch(&op.to_string(), || {
                Flex::convkit_run(&op, operands.clone());
                op.result_lens().iter().sum()
            });
        }
    });
}

#[test]
fn memory_stays_flat_over_a_thousand_clouds() {
    alone("memory_stays_flat_over_a_thousand_clouds", 2, || {
        let mut rng = Rng::with_seed(1);
        let mut optimizer = AdamConfig::new().init();
        let mut net = MinkUNet::<Autodiff<Flex>>::new(3);
        let mut usage = Vec::with_capacity(1000);
        for _ in 0..1000 {
            let points: Vec<[f32; 3]> =
                (0..rng.usize(40..80)).map(|_| [rng.f32(), rng.f32(), 0.2 * rng.f32()]).collect();
            let voxels = Voxels::from_points(&[&points], [0.05; 3]).unwrap();
            let features = Tensor::ones([points.len(), 2], &Default::default());
            let logits = net
                .forward(&SparseTensor::from_points(&voxels, features, Merge::Mean).unwrap())
                .unwrap();
            let grads =
                GradientsParams::from_grads(logits.features().square().mean().backward(), &net);
            net = optimizer.step(1e-3, net, grads);
            usage.push(HEAP.current_usage());
        }
        let [early, late] =
            [&usage[200..300], &usage[900..]].map(|steps| *steps.iter().max().unwrap());
        println!("{early} bytes, then {late}");
        // One cloud's kernel maps are over 20 KiB, so keeping them would add more than 14 MiB.
        assert!(late < early + MIB);
    });
}
