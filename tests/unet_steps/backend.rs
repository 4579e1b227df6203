//! Burn's GPU backend on the recorder.

use burn::backend::Autodiff;
use burn::tensor::backend::{Device, DeviceId, DeviceOps};
use burn_cubecl::CubeBackend;
use convkit_gates::recorder::{Recorder, Target};

pub type Recording = Autodiff<CubeBackend<Recorder<H100>, f32, i32, u8>>;

/// [`Target::H100`], as a device of Burn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct H100;

impl Device for H100 {
    fn from_id(_: DeviceId) -> Self {
        Self
    }

    fn to_id(&self) -> DeviceId {
        Target::H100.to_id()
    }
}

impl DeviceOps for H100 {}
