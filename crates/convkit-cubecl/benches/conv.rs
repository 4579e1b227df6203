//! Times each pass without Burn: `cargo bench -p convkit-cubecl --bench conv -- [FILTER]`.
//! `--sweep` compares the automatic algorithm with the others instead.
//!
//! Calls are queued in batches, so this is the kernels' throughput, not one call's latency.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/kernels/device.rs"]
mod device;

use std::time::Duration;

use convkit_cubecl::{CHOICES, Plan};
use convkit_geometry::Op;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::conv::algorithm_name;
use convkit_reference::shapes::network_layers;
use convkit_reference::sweep::compare_algorithms;
use convkit_reference::{Rng, median_ms, ops, random_values};
use cubecl::wgpu::WgpuRuntime;

const BATCH: usize = 32;

/// The time in ms of one call, planning included; infinite if the device refuses it.
fn time(op: &Op) -> f64 {
    let context = device::context();
    if Plan::new(op, &context).is_err() {
        return f64::INFINITY;
    }
    let mut rng = Rng::with_seed(0);
    let values = op.inputs().map(|_, spec| random_values(&mut rng, spec.len()));
    let inputs = device::upload_inputs(op, &values);
    let batch = || {
        for _ in 0..BATCH {
            let plan = Plan::new(op, &context).unwrap();
            plan.run::<WgpuRuntime>(&Default::default(), inputs.clone()).unwrap();
        }
        device::sync();
    };
    median_ms(Duration::ZERO, batch) / BATCH as f64
}

/// The time of each pass of each algorithm.
fn times(algorithms: &[ConvGeometry]) -> Vec<[f64; 3]> {
    let passes = |&geometry| Pass::ALL.map(|pass| time(&ops::conv_pass(geometry, pass)));
    algorithms.iter().map(passes).collect()
}

fn main() {
    if std::env::args().any(|argument| argument == "--sweep") {
        return compare_algorithms(CHOICES.fastest_conv, times);
    }
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("microseconds and TFLOP/s of forward, input gradient and weight gradient");
    for (name, shape) in network_layers().into_iter().filter(|(name, _)| name.contains(&filter)) {
        let algorithms = shape.geometry().algorithms();
        for (geometry, times) in algorithms.iter().zip(times(&algorithms)) {
            let columns = times
                .map(|ms| format!("{:7.0}{:6.1}", ms * 1e3, 2e-9 * geometry.multiply_adds() / ms));
            println!("{name:20}{:7}{}", algorithm_name(geometry), columns.concat());
        }
    }
}
