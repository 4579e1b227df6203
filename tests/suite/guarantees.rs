//! What holds for every operation on every backend: any strides, half types, empty inputs, threads.

use burn::backend::wgpu::{CubeBackend, CubeTensor, WgpuRuntime};
use burn::backend::{Flex, Wgpu};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ConvkitBackend;
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named};
use convkit_reference::{Family, Rng, Sample, compute};

use crate::any_op::{self, View};
use crate::support::bits;

/// Of every family. About one geometry in eight has an empty batch.
fn samples(geometries: usize) -> Vec<Sample> {
    let mut rng = Rng::with_seed(7);
    let families = Family::ALL.repeat(geometries);
    let ops: Vec<_> = families.into_iter().flat_map(|family| family.random(&mut rng)).collect();
    ops.into_iter().map(|op| Sample::new(&mut rng, op)).collect()
}

fn run<B: ConvkitBackend>(
    sample: &Sample,
    element: DType,
    mut view: impl FnMut() -> View,
) -> Named<Vec<f64>> {
    let floats = |values: &[f64], shape: &[usize], dtype| view().of::<B>(values, shape, dtype);
    any_op::outputs::<B>(&sample.op, element, any_op::inputs::<B>(sample, element, floats))
}

fn random_views_match_the_reference<B: ConvkitBackend>() {
    let mut rng = Rng::with_seed(8);
    for sample in samples(8) {
        let outputs = run::<B>(&sample, DType::F32, || rng.choice(View::ALL).unwrap());
        sample.assert_results(&outputs, sample.f32_tolerance(), "views");
    }
}

fn calls_from_several_threads_give_the_same_bits<B: ConvkitBackend>() {
    let samples = samples(2);
    let one = |sample| run::<B>(sample, DType::F32, || View::Dense).map(|_, values| bits(&values));
    let all = || samples.iter().map(one).collect::<Vec<_>>();
    // The threads go first, so that they also race to build the kernel maps' other direction.
    let together = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(all)).map(|thread| thread.join().unwrap())
    });
    let alone = all();
    assert!(together.iter().all(|results| *results == alone));
}

on_every_backend!(random_views_match_the_reference, calls_from_several_threads_give_the_same_bits);

/// With sums in f32, the one rounding of the result is all the error there is.
fn half_types_round_once<B: ConvkitBackend>(dtype: DType, rounding: f64, geometries: usize) {
    for mut sample in samples(geometries) {
        for (name, spec) in sample.op.inputs() {
            if spec.kind == Kind::Element {
                let exact = TensorData::new(sample.inputs[name].clone(), spec.shape);
                sample.inputs[name] = exact.convert_dtype(dtype).iter().collect();
            }
        }
        sample.expected = compute(&sample.op, &sample.inputs);
        let outputs = run::<B>(&sample, dtype, || View::Dense);
        sample.assert_results(&outputs, rounding + sample.f32_tolerance(), dtype.name());
    }
}

#[test]
fn half_types_round_once_on_the_cpu() {
    half_types_round_once::<Flex>(DType::F16, 2f64.powi(-11), 12);
    half_types_round_once::<Flex>(DType::BF16, 2f64.powi(-8), 12);
}

/// A shader may round towards zero, which is a whole unit of the last place.
#[test]
#[ignore = "needs a GPU adapter"]
fn f16_rounds_once_on_wgpu() {
    half_types_round_once::<Wgpu>(DType::F16, 2f64.powi(-10), 4);
}

type Unfused = CubeBackend<WgpuRuntime, f32, i32, u32>;

/// CUDA and HIP leave a gap after each row. wgpu never does, so the strides are made by hand.
fn pitched(values: &[f64], shape: &[usize], dtype: DType) -> CubeTensor<WgpuRuntime> {
    let (&width, outer) = shape.split_last().unwrap();
    let pitch = (width + 1).next_multiple_of(16);
    let gap = vec![f64::NAN; pitch - width];
    let spaced: Vec<f64> = values.chunks(width).flat_map(|row| [row, &gap].concat()).collect();
    let mut tensor = View::Dense.of::<Unfused>(&spaced, &[outer, &[pitch]].concat(), dtype);
    tensor.meta.shape[outer.len()] = width;
    assert!(outer.is_empty() || tensor.meta.strides().ends_with(&[pitch, 1]));
    tensor
}

#[test]
#[ignore = "needs a GPU adapter"]
fn pitched_rows_give_what_dense_ones_give_on_wgpu() {
    let filled = |sample: &Sample| sample.inputs.values().all(|input| !input.is_empty());
    let samples: Vec<_> = samples(2).into_iter().filter(filled).collect();
    assert!(samples.iter().any(|sample| matches!(sample.op, Op::RowGrad(..))));
    for sample in samples {
        let inputs = any_op::inputs::<Unfused>(&sample, DType::F32, pitched);
        let outputs = any_op::outputs::<Unfused>(&sample.op, DType::F32, inputs);
        sample.assert_results(&outputs, sample.f32_tolerance(), "pitched rows");
    }
}
