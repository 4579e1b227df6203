//! Values, comparisons, and a record of the kernels that ran.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::prelude::*;
use burn::tensor::DType;
use convkit_reference::{Rng, random_values, relative_error};
use log::{LevelFilter, Log, Metadata, Record};

/// The same f64 values for the same shape and `seed`. They are exact in f32.
pub fn random_data(shape: &[usize], seed: u64) -> TensorData {
    TensorData::new(random_values(&mut Rng::with_seed(seed), shape.iter().product()), shape)
}

pub fn tensor<B: Backend, const D: usize>(data: &TensorData, dtype: DType) -> Tensor<B, D> {
    Tensor::from_data(data.clone(), (&Default::default(), dtype))
}

pub fn random<B: Backend, const D: usize>(shape: [usize; D], seed: u64) -> Tensor<B, D> {
    tensor(&random_data(&shape, seed), DType::F32)
}

pub fn values(data: &TensorData) -> Vec<f64> {
    data.iter().collect()
}

/// Each pair has one shape, and values within `tolerance` of the largest.
#[track_caller]
pub fn assert_close(got: &[TensorData], want: &[TensorData], tolerance: f64, case: &str) {
    assert_eq!(got.len(), want.len(), "{case}");
    for (number, (got, want)) in got.iter().zip(want).enumerate() {
        assert_eq!(got.shape, want.shape, "result {number} of {case}");
        let error = relative_error(&values(got), &values(want));
        assert!(error <= tolerance, "result {number} of {case} is off by {error:e}");
    }
}

/// What `call` gives, or its panic's message.
pub fn outcome<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let literal = panic.downcast_ref::<&str>().map(ToString::to_string);
        literal.or_else(|| panic.downcast_ref::<String>().cloned()).expect("a message")
    })
}

thread_local! {
    static KERNELS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// Every kernel logs its name and its time on the thread that called it.
struct KernelLog;

impl Log for KernelLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "burn_convkit::times"
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let name = record.args().to_string().split(' ').take(1).collect();
            KERNELS.with_borrow_mut(|kernels| kernels.push(name));
        }
    }

    fn flush(&self) {}
}

/// What `call` gives, and the names of our kernels that it ran, in order.
pub fn with_kernels<T>(call: impl FnOnce() -> T) -> (T, Vec<String>) {
    // It fails only if another test has set it.
    let _ = log::set_logger(&KernelLog);
    log::set_max_level(LevelFilter::Trace);
    KERNELS.take();
    (call(), KERNELS.take())
}
