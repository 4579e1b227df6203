//! What the derived tests need of this Burn. Above all, a device takes the place of their backend
//! parameter.

use std::cell::RefCell;

use burn::prelude::*;
use burn::store::ModuleRecord;
use burn_convkit::store::{bridge, burn_pack};
use tempfile::{NamedTempFile, TempPath};

/// Makes a test of each function on each backend that has kernels.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {
        on_every_backend!(@ flex, $($test),+);
        on_every_backend!(@ wgpu, $(#[ignore = "needs a GPU adapter"] $test),+);
    };
    (@ $device:ident, $($(#[$attribute:meta])? $test:ident),+) => {
        mod $device {
            $(
                #[test]
                $(#[$attribute])?
                fn $test() {
                    crate::devices::on(crate::devices::$device(), super::$test);
                }
            )+
        }
    };
}

thread_local! {
    static DEVICE: RefCell<Device> = RefCell::new(flex());
}

pub fn flex() -> Device {
    Device::flex()
}

/// It has no kernels of ours.
#[expect(deprecated)]
pub fn ndarray() -> Device {
    Device::ndarray()
}

pub fn wgpu() -> Device {
    Device::wgpu(DeviceKind::DefaultDevice)
}

/// Flex, unless the caller is within [`on`].
pub fn device() -> Device {
    DEVICE.with_borrow(Device::clone)
}

pub fn is_gpu() -> bool {
    device() != flex() && device() != ndarray()
}

/// Runs `call` with `device` as the test's.
pub fn on<T>(device: Device, call: impl FnOnce() -> T) -> T {
    /// Tests catch panics, and go on.
    struct Restore(Device);

    impl Drop for Restore {
        fn drop(&mut self) {
            DEVICE.set(self.0.clone());
        }
    }

    let _restore = Restore(DEVICE.replace(device));
    call()
}

/// The values of a store's tensor.
pub trait Stored {
    fn data(&self) -> TensorData;
}

impl Stored for burn_pack::Tensor {
    fn data(&self) -> TensorData {
        bridge::to_data(self).unwrap()
    }
}

/// Through the bytes of a record.
pub fn copied<M: Module>(from: impl Module, into: M) -> M {
    let bytes = from.valid().into_record().into_bytes().unwrap();
    into.load_record(ModuleRecord::from_bytes(bytes).unwrap())
}

pub fn record_file_of(module: impl Module) -> TempPath {
    let path = NamedTempFile::with_suffix(".bpk").unwrap().into_temp_path();
    module.save_file(&path).unwrap();
    path
}
