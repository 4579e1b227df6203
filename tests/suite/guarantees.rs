//! What holds for every operation on every backend: any strides, half types, empty inputs, threads.

use burn::backend::Flex;
use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorMetadata, TensorPrimitive};
use burn_convkit::ConvkitBackend;
use convkit_reference::ops::Family;
use convkit_reference::{Rng, Sample, compute};

use crate::support::*;

/// Of every family. About one geometry in eight has an empty batch.
fn samples(geometries: usize) -> Vec<Sample> {
    let mut rng = Rng::with_seed(7);
    let ops: Vec<_> = Family::ALL
        .repeat(geometries)
        .into_iter()
        .flat_map(|family| family.random(&mut rng))
        .collect();
    ops.into_iter().map(|op| Sample::new(&mut rng, op)).collect()
}

/// The values as a view that is dense, reversed, every other entry, or transposed.
fn view<B: Backend>(values: &[f64], dtype: DType, kind: usize) -> FloatTensor<B> {
    let len = values.len();
    let rows = (2..8).find(|rows| len.is_multiple_of(*rows)).unwrap_or(1);
    let matrix = |values: Vec<f64>, shape| tensor::<B, 2>(values, shape, dtype);
    let view = match kind {
        _ if len == 0 => Tensor::empty([0, 1], (&Default::default(), dtype)),
        0 => matrix(values.into(), [len, 1]),
        1 => matrix(values.iter().rev().copied().collect(), [len, 1]).flip([0]),
        2 => matrix(values.iter().flat_map(|&value| [f64::NAN, value]).collect(), [len, 2])
            .narrow(1, 1, 1),
        _ => matrix(
            (0..len).map(|at| values[at % rows * (len / rows) + at / rows]).collect(),
            [len / rows, rows],
        )
        .transpose(),
    };
    view.into_primitive().tensor()
}

fn run<B: ConvkitBackend>(
    sample: &Sample,
    dtype: DType,
    mut kind: impl FnMut() -> usize,
) -> Vec<Vec<f64>> {
    let typed = |is_wide| if is_wide { DType::F32 } else { dtype };
    let operands = sample.operands.iter().enumerate();
    let operands = operands
        .map(|(index, values)| view::<B>(values, typed(sample.op.operand_is_wide(index)), kind()));
    let results =
        B::convkit_run(&sample.op, operands.collect()).into_iter().zip(sample.op.result_shapes());
    let read = |(result, shape): (FloatTensor<B>, Vec<usize>)| {
        assert_eq!(
            (result.shape(), result.dtype()),
            (shape.into(), typed(sample.op.result_is_wide()))
        );
        match result.shape().num_elements() {
            0 => Vec::new(),
            len => values(Tensor::<B, 1>::from_primitive(TensorPrimitive::Float(
                B::float_reshape(result, [len].into()),
            ))),
        }
    };
    results.map(read).collect()
}

fn random_views_match_the_reference<B: ConvkitBackend>() {
    let mut rng = Rng::with_seed(8);
    for sample in samples(8) {
        sample.assert_results(
            &run::<B>(&sample, DType::F32, || rng.usize(..4)),
            sample.f32_tolerance(),
            "views",
        );
    }
}

fn calls_from_several_threads_give_the_same_bits<B: ConvkitBackend>() {
    let samples = samples(2);
    let all =
        || samples.iter().map(|sample| run::<B>(sample, DType::F32, || 0)).collect::<Vec<_>>();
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
        for (index, operand) in sample.operands.iter_mut().enumerate() {
            if !sample.op.operand_is_wide(index) {
                *operand = TensorData::new(operand.clone(), [operand.len()])
                    .convert_dtype(dtype)
                    .iter()
                    .collect();
            }
        }
        sample.expected =
            compute(&sample.op, &sample.operands.iter().map(Vec::as_slice).collect::<Vec<_>>());
        sample.assert_results(
            &run::<B>(&sample, dtype, || 0),
            rounding + sample.f32_tolerance(),
            dtype.name(),
        );
    }
}

#[test]
fn half_types_round_once_on_the_cpu() {
    half_types_round_once::<Flex>(DType::F16, 2f64.powi(-11), 12);
    half_types_round_once::<Flex>(DType::BF16, 2f64.powi(-8), 12);
}

#[cfg(feature = "wgpu")]
mod wgpu_only {
    use burn::backend::Wgpu;
    use burn::backend::wgpu::{CubeBackend, CubeTensor, WgpuRuntime};
    use convkit_geometry::Op;

    use super::*;

    /// A shader may round towards zero, which is a whole unit of the last place.
    #[test]
    fn f16_rounds_once() {
        half_types_round_once::<Wgpu>(DType::F16, 2f64.powi(-10), 4);
    }

    /// CUDA and HIP leave a gap after each row. wgpu never does, so the strides are made by hand.
    #[test]
    fn pitched_rows_give_what_dense_ones_give() {
        type Unfused = CubeBackend<WgpuRuntime, f32, i32, u32>;
        let pitched = |values: &Vec<f64>| {
            let width = (2..8).find(|width| values.len().is_multiple_of(*width)).unwrap_or(1);
            let rows = values.len() / width;
            let pitch = 16;
            let spaced = values
                .chunks(width)
                .flat_map(|row| row.iter().copied().chain([f64::NAN; 16]).take(pitch));
            let mut matrix: CubeTensor<WgpuRuntime> =
                tensor::<Unfused, 2>(spaced.collect(), [rows, pitch], DType::F32)
                    .into_primitive()
                    .tensor();
            matrix.meta.shape[1] = width;
            assert_eq!(matrix.meta.strides()[..], [pitch, 1]);
            matrix
        };
        let filled = |sample: &Sample| sample.operands.iter().all(|operand| !operand.is_empty());
        let samples: Vec<_> = samples(2).into_iter().filter(filled).collect();
        assert!(samples.iter().any(|sample| matches!(sample.op, Op::RowGrad(..))));
        for sample in samples {
            let results =
                Unfused::convkit_run(&sample.op, sample.operands.iter().map(pitched).collect());
            let flat = |result: CubeTensor<WgpuRuntime>| {
                let len = result.shape().num_elements();
                values(Tensor::<Unfused, 1>::from_primitive(TensorPrimitive::Float(
                    <Unfused as burn::tensor::ops::FloatTensorOps<Unfused>>::float_reshape(
                        result,
                        [len].into(),
                    ),
                )))
            };
            sample.assert_results(
                &results.into_iter().map(flat).collect::<Vec<_>>(),
                sample.f32_tolerance(),
                "pitched rows",
            );
        }
    }
}
