//! The memory that calls need beyond their tensors, and that they keep.

use burn::backend::{Autodiff, Flex, NdArray};
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ops::ConvOptions;
use burn_convkit::sparse::{Merge, SparseTensor, Voxels};
use burn_convkit::tiled::{Blend, Tiling};
use burn_convkit::{Activation, Algorithm, ConvkitBackend, cpu};
use convkit_geometry::Op;
use convkit_geometry::activation::ActivationGrad;
use convkit_geometry::conv::{Conv, Epilogue, Pass};
use convkit_geometry::norm::Sets;
use convkit_geometry::row::RowRequest;
use convkit_geometry::sparse::Map;
use convkit_reference::Rng;
use convkit_reference::ops::{self, BOTH};
use convkit_reference::shapes::Shape;

use crate::any_op::constant_inputs;
use crate::heap::{Growth, HEAP, MIB, alone};
use crate::sparse_networks::MinkUNet;
use crate::support::{ALGORITHMS, train};

/// The most on which scratch must stay within 64 MiB. The tests of plans cover more.
const THREADS: usize = 16;

/// `call` makes results of this many bytes, and keeps them until it returns.
#[track_caller]
fn assert_little_scratch(subject: &str, results: usize, call: impl FnOnce()) {
    // A buffer that an earlier call left in the pool would not be counted.
    cpu::release_scratch();
    let peak = Growth::of(call).peak;
    let scratch = peak.saturating_sub(results);
    println!("{subject}: {:.1} MiB of scratch", scratch as f64 / MIB as f64);
    assert!(scratch <= 64 * MIB);
}

#[track_caller]
fn assert_op_needs_little_scratch(op: &Op) {
    assert_op_needs_little_scratch_in(DType::F32, op);
}

#[track_caller]
fn assert_op_needs_little_scratch_in(element: DType, op: &Op) {
    let inputs = constant_inputs::<Flex>(op, element);
    let mut results = op.outputs().values().map(|spec| spec.len() * element.size()).sum();
    if let Op::SparseMaxGrad(_) = op {
        // The exception of docs/limits.md: which source won each output value.
        results += op.inputs()["grad"].len() * size_of::<i32>();
    }
    assert_little_scratch(&op.to_string(), results, || drop(Flex::convkit_run(op, inputs.clone())));
}

fn train_on_a_volume<B: ConvkitBackend>(algorithm: Algorithm) {
    let volume = [1, 32, 128, 128, 128];
    let operands = [volume, [32, 32, 3, 3, 3], volume]
        .map(|shape| Tensor::<B, 5>::ones(shape, &Default::default()));
    let elements: usize = operands.iter().map(|operand| operand.shape().num_elements()).sum();
    let options = ConvOptions::new().with_algorithm(algorithm).with_padding([1; 3]);
    assert_little_scratch(&format!("{algorithm:?}"), elements * size_of::<f32>(), || {
        drop(train(operands.clone(), options))
    });
}

#[test]
fn a_large_convolution_needs_little_scratch() {
    alone("memory::a_large_convolution_needs_little_scratch", THREADS, || {
        ALGORITHMS.into_iter().for_each(|(algorithm, _)| train_on_a_volume::<Flex>(algorithm));
        train_on_a_volume::<NdArray>(Algorithm::Auto);
    });
}

#[test]
fn the_other_dense_operators_need_little_scratch() {
    const LEN: usize = 24 << 20;
    alone("memory::the_other_dense_operators_need_little_scratch", THREADS, || {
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
            ops::columns(line),
            norm(Sets::Groups(4), &[1, 16, LEN / 16]),
            norm(Sets::Channels, &[LEN / 32, 32]),
        ];
        ops.concat().iter().for_each(assert_op_needs_little_scratch);
    });
}

/// One temporary of the output's size, 96 MiB, would be too much.
#[test]
fn a_fused_convolution_needs_little_scratch() {
    alone("memory::a_fused_convolution_needs_little_scratch", THREADS, || {
        let direct = Shape::new(1, [16, 16], [1, 1024, 1536], [1, 3, 3]).geometry();
        let activation = Activation::Silu;
        let epilogue =
            Epilogue { bias: true, norm: None, residual: true, activation, keeps_argument: true };
        for geometry in [direct, direct.algorithms().pop().unwrap()] {
            assert_op_needs_little_scratch(&Conv { geometry, transposed: false, epilogue }.into());
        }
        let spec = direct.result_spec(Pass::Forward);
        assert_op_needs_little_scratch(&ActivationGrad { activation, spec }.into());
    });
}

/// A copy of one operand in f32, 96 MiB, would be too much.
#[test]
fn half_types_are_not_converted_as_whole_copies() {
    alone("memory::half_types_are_not_converted_as_whole_copies", THREADS, || {
        let image = [16, 1024, 1536];
        let conv = Shape::new(1, [16, 16], [1, 1024, 1536], [1, 3, 3]).geometry();
        let row = ops::row_geometry(ops::causal(5, true), image, 5);
        let ops = [ops::conv(conv), ops::row(row, BOTH), ops::activation(Activation::Silu, &image)];
        for op in ops.concat() {
            assert_op_needs_little_scratch_in(DType::F16, &op);
        }
    });
}

/// A count for each voxel would take 4 MiB, and a second copy of the input or the result more.
fn tile_a_volume<B: ConvkitBackend>() {
    let input = Tensor::<B, 5>::ones([1, 1, 256, 64, 64], &Default::default());
    let tiling =
        Tiling::new([16, 32, 32]).with_overlap([0.125, 0.0, 0.0]).with_blend(Blend::Gaussian);
    let network = |windows: Tensor<B, 5>| Tensor::cat(vec![windows.clone(), windows], 1);
    let whole = Growth::of(|| drop(tiling.run(input.clone(), network)));
    let in_slabs = Growth::of(|| tiling.run_in_slabs(input.clone(), network, drop));
    println!("{whole:?} for a result of 8 MiB, and {in_slabs:?} in slabs");
    assert!(whole.peak < 10 * MIB && in_slabs.peak < 2 * MIB);
}

#[test]
fn tiled_inference_holds_its_result_and_one_batch() {
    alone("memory::tiled_inference_holds_its_result_and_one_batch", 2, || {
        tile_a_volume::<Flex>();
        tile_a_volume::<NdArray>();
    });
}

/// Each tap joins `pairs` of the rows, which lie far apart.
fn scattered_map(rows: usize, taps: usize, pairs: usize) -> Map {
    let pair = |tap, at: usize| ((7919 * at + tap) % rows, (at + tap * pairs) % rows);
    let tap = |tap| (0..pairs).map(|at| pair(tap, at)).collect::<Vec<_>>();
    Map::from_pairs(rows, rows, &(0..taps).map(tap).collect::<Vec<_>>()).unwrap()
}

#[test]
fn sparse_operators_need_little_scratch() {
    alone("memory::sparse_operators_need_little_scratch", THREADS, || {
        // Too much would be one tap's rows gathered, and then a weight gradient for each thread.
        for (map, channels) in
            [(scattered_map(200_000, 2, 200_000), 128), (scattered_map(20_000, 27, 4000), 256)]
        {
            for op in ops::sparse(&map, [channels; 2]) {
                // A map builds its lists when they are first used, and those are not scratch.
                Flex::convkit_run(&op, constant_inputs::<Flex>(&op, DType::F32));
                assert_op_needs_little_scratch(&op);
            }
        }
    });
}

#[test]
fn memory_stays_flat_over_a_thousand_clouds() {
    alone("memory::memory_stays_flat_over_a_thousand_clouds", 2, || {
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
