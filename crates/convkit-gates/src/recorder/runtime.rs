//! The recorder as a CubeCL runtime.

use std::marker::PhantomData;
use std::sync::Mutex;

use cubecl::Runtime;
use cubecl::device::{Device, DeviceId};
use cubecl::ir::TargetProperties;
use cubecl::prelude::ComputeClient;
use cubecl::zspace::striding::has_pitched_row_major_strides;
use cubecl::zspace::{Shape, Strides};

use super::log::Log;
use super::server::Server;
use super::target::Target;

/// The runtime. Its devices are the [`Target`]s, and each has one log for the whole process.
///
/// `D` can be another type with a target's id. Burn needs one that has its traits.
#[derive(Clone, Debug)]
pub struct Recorder<D = Target>(PhantomData<D>);

impl Recorder {
    /// What `target` was asked to do since this was last called.
    pub fn take_log(target: Target) -> Log {
        let client = Self::client(&target);
        cubecl::future::block_on(client.sync()).expect("the recorder cannot fail");
        std::mem::take(&mut client.info().lock().expect("nothing panics while it holds the log"))
    }
}

impl<D: Device> Runtime for Recorder<D> {
    type Compiler = Target;
    type Server = Server;
    type Device = D;

    fn client(device: &D) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    fn name(_: &ComputeClient<Self>) -> &'static str {
        "recorder"
    }

    fn require_array_lengths() -> bool {
        true
    }

    /// What every target allows.
    fn max_cube_count() -> (u32, u32, u32) {
        Target::Webgpu.properties().hardware.max_cube_count
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        has_pitched_row_major_strides(shape, strides)
    }

    fn target_properties() -> TargetProperties {
        TargetProperties::default()
    }

    fn enumerate_devices(_: u16, _: &Mutex<Log>) -> Vec<DeviceId> {
        Target::ALL.iter().map(Target::to_id).collect()
    }
}
