//! Tensors and references for the tests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use burn::backend::wgpu::WgpuDevice;
use burn::backend::{Autodiff, Wgpu};
use burn::prelude::*;
use burn::record::{BinBytesRecorder, FullPrecisionSettings, Recorder};
use burn::tensor::DType;
use burn_convkit::ops::{ConvOptions, conv3d};
use burn_convkit::store::{ModuleStore, SafetensorsStore};
use burn_convkit::{Algorithm, ConvkitBackend, generic};
use convkit_geometry::conv::Pass;
use convkit_harness::backward_from;
use convkit_reference::conv::compute;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, random_values, relative_error};

// Only on Burn 0.21.
/// Makes a test of each generic function on each backend.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        on_every_backend!(@ ndarray, NdArray, $($test),+);
        on_every_backend!(@ flex, Flex, $($test),+);
        on_every_backend!(@ wgpu, Wgpu, $(#[ignore = "needs a GPU adapter"] $test),+);
    };
    (@ $module:ident, $backend:ident, $($(#[$attribute:meta])? $test:ident),+) => {
        mod $module {
            $(
                #[test]
                $(#[$attribute])?
                fn $test() {
                    super::$test::<burn::backend::$backend>();
                }
            )+
        }
    };
}

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// One tensor of a safetensors fixture.
pub fn saved_tensor(path: &str, name: &str) -> TensorData {
    SafetensorsStore::from_file(fixture(path))
        .get_snapshot(name)
        .unwrap()
        .unwrap()
        .to_data()
        .unwrap()
}

pub fn tensor<B: Backend, const D: usize>(
    values: Vec<f64>,
    shape: [usize; D],
    dtype: DType,
) -> Tensor<B, D> {
    Tensor::from_data(TensorData::new(values, shape), (&Default::default(), dtype))
}

/// The same f32 values for the same shape.
pub fn random<B: Backend, const D: usize>(shape: [usize; D]) -> Tensor<B, D> {
    let seed = shape.iter().fold(0, |seed, &len| seed * 31 + len as u64);
    tensor(random_values(&mut Rng::with_seed(seed), shape.iter().product()), shape, DType::F32)
}

pub fn values<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> Vec<f64> {
    // Only this reports a launch that failed.
    B::sync(&tensor.device()).unwrap();
    tensor.into_data().iter::<f64>().collect()
}

/// For exact comparisons: `==` on floats takes -0 for 0. Widening to f64 loses no bit.
pub fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], tolerance: f64) {
    let error = relative_error(got, want);
    assert!(error <= tolerance, "off by {error:e} of the largest value");
}

/// On the direct path.
pub fn options(shape: &Shape) -> ConvOptions<3> {
    ConvOptions::new()
        .with_algorithm(Algorithm::Gemm)
        .with_stride(shape.stride)
        .with_dilation(shape.dilation)
        .with_padding(shape.padding)
        .with_groups(shape.groups)
}

/// Random input, weight and output gradient.
pub fn operands<B: Backend>(shape: &Shape) -> [Tensor<B, 5>; 3] {
    let dims = |pass| <[usize; 5]>::try_from(shape.geometry().result_shape(pass)).unwrap();
    [Pass::InputGrad, Pass::WeightGrad, Pass::Forward].map(|pass| random(dims(pass)))
}

/// Output, input gradient and weight gradient.
pub fn train<B: ConvkitBackend>(
    [input, weight, grad]: [Tensor<B, 5>; 3],
    options: ConvOptions<3>,
) -> [Tensor<B, 5>; 3] {
    let [input, weight] =
        [input, weight].map(|leaf| Tensor::<Autodiff<B>, 5>::from_inner(leaf).require_grad());
    let output = conv3d(input.clone(), weight.clone(), None, options);
    let grads = backward_from(output.clone(), grad);
    [output.inner(), input.grad(&grads).unwrap(), weight.grad(&grads).unwrap()]
}

/// As [`train`], on the generic path.
pub fn generic_train<B: Backend>(
    [input, weight, grad]: [Tensor<B, 5>; 3],
    options: ConvOptions<3>,
) -> [Tensor<B, 5>; 3] {
    let grads = generic::conv_backward(input.clone(), weight.clone(), grad, options);
    [generic::conv(input, weight, None, options), grads.input, grads.weight]
}

/// Each algorithm that can be forced, with the error that it is allowed in f32.
pub const ALGORITHMS: [(Algorithm, f64); 3] =
    [(Algorithm::Gemm, 1e-5), (Algorithm::WinogradF2, 1e-5), (Algorithm::WinogradF4, 1e-4)];

/// What [`train`] should give.
pub fn reference<B: Backend>(shape: &Shape, operands: &[Tensor<B, 5>; 3]) -> [Vec<f64>; 3] {
    let [x, w, g] = operands.clone().map(values);
    let passes =
        [(Pass::Forward, [&x, &w]), (Pass::InputGrad, [&g, &w]), (Pass::WeightGrad, [&x, &g])];
    passes.map(|(pass, [a, b])| compute(&shape.geometry(), pass, [a, b], None))
}

#[track_caller]
pub fn assert_all_close<B: Backend>(got: [Tensor<B, 5>; 3], want: &[Vec<f64>; 3], tolerance: f64) {
    for (got, want) in got.into_iter().zip(want) {
        assert_close(&values(got), want, tolerance);
    }
}

#[track_caller]
pub fn panic_message<T>(call: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(call)).err().expect("a panic");
    let literal = panic.downcast_ref::<&str>().map(ToString::to_string);
    literal.or_else(|| panic.downcast_ref::<String>().cloned()).expect("a message")
}

// Only on Burn 0.21.
/// The default adapter is another device to Burn when it is named by its kind.
pub fn another_wgpu_device() -> WgpuDevice {
    let kinds = [
        WgpuDevice::DiscreteGpu(0),
        WgpuDevice::IntegratedGpu(0),
        WgpuDevice::VirtualGpu(0),
        WgpuDevice::Cpu,
    ];
    kinds.into_iter().find(|kind| Wgpu::<f32>::device_count(kind.to_id().type_id) > 0).unwrap()
}

/// The output of `forward` and its input's gradient, for a random input and output gradient.
pub fn output_and_grad<B: Backend, const D: usize>(
    shape: [usize; D],
    forward: impl Fn(Tensor<Autodiff<B>, D>) -> Tensor<Autodiff<B>, D>,
) -> [Vec<f64>; 2] {
    let input = random(shape).require_grad();
    let output = forward(input.clone());
    let grads = backward_from(output.clone(), random(output.dims()));
    [values(output), values(input.grad(&grads).unwrap())]
}

#[track_caller]
pub fn assert_each_close(got: &[Vec<f64>], want: &[Vec<f64>]) {
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        assert_close(got, want, 1e-5);
    }
}

/// One library's config, from the file of another's.
pub fn reloaded<C: Config>(config: &impl std::fmt::Display) -> C {
    C::load_binary(config.to_string().as_bytes()).unwrap()
}

// Only on Burn 0.21.
/// Through the bytes of a positional recorder, which is the strictest about a record's form.
pub fn copied<A: Backend, B: Backend, M: Module<B>>(from: impl Module<A>, into: M) -> M {
    let recorder = BinBytesRecorder::<FullPrecisionSettings>::new();
    let saved = Recorder::<A>::record(&recorder, from.into_record(), ()).unwrap();
    into.load_record(Recorder::<B>::load(&recorder, saved, &Default::default()).unwrap())
}
