//! What the halo and masked kernels are tested on: each way in which a device can run them.

use convkit_cubecl::{Context, Plan};
use convkit_geometry::Op;
use convkit_reference::{Rng, Sample};

use crate::device::{check_in, context};

/// The shaders of CUDA on this adapter: stages written out, and totals in shared memory.
///
/// A layer must be small enough for the shared memory that the adapter really has.
pub fn as_on_cuda() -> Context {
    Context { unrolls_stages: true, shared_bytes: 48 << 10, ..context() }
}

pub fn plan(op: &Op, context: &Context) -> Plan {
    Plan::new(op, context).unwrap()
}

/// Checks that the shape picks `kernel`, and that its outputs are right.
#[track_caller]
pub fn check_picked(context: &Context, kernel: &str, op: Op) {
    assert_eq!(plan(&op, context).summary().kernel, kernel, "{op}");
    check_in(context, &Sample::coarse(&mut Rng::with_seed(7), op));
}
