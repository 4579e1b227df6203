//! Times each pass without Burn: `cargo bench -p convkit-cubecl --features wgpu -- [FILTER]`.
//! `--sweep` compares the automatic algorithm with the others instead.
//!
//! Calls are queued in batches, so this is the kernels' throughput, not one call's latency.

use std::time::Duration;

use convkit_cubecl::{Gpu, fastest_conv};
use convkit_geometry::Op;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::conv::algorithm_name;
use convkit_reference::shapes::network_layers;
use convkit_reference::sweep::compare_algorithms;
use convkit_reference::{Rng, median_ms};
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::wgpu::WgpuRuntime;

const BATCH: usize = 32;

/// The time in ms of each pass of each algorithm.
fn times(algorithms: &[ConvGeometry]) -> Vec<[f64; 3]> {
    let client = WgpuRuntime::client(&Default::default());
    let gpu = Gpu::<WgpuRuntime>::new(&Default::default(), ElemType::Float(FloatKind::F32).into())
        .unwrap();
    let mut rng = Rng::with_seed(0);
    let mut random = |len| {
        client.create_from_slice(f32::as_bytes(
            &(0..len).map(|_| rng.f32() - 0.5).collect::<Vec<_>>(),
        ))
    };
    let operands = Pass::ALL.map(|pass| (pass, algorithms[0].operand_lens(pass).map(&mut random)));
    let time = |geometry: &ConvGeometry| {
        operands.each_ref().map(|(pass, operands)| {
            let op = Op::Conv(*geometry, *pass);
            let batch = || {
                (0..BATCH).for_each(|_| drop(gpu.run(&op, operands).unwrap()));
                cubecl::future::block_on(client.sync()).unwrap();
            };
            gpu.check(&op)
                .map_or(f64::INFINITY, |()| median_ms(Duration::ZERO, batch) / BATCH as f64)
        })
    };
    algorithms.iter().map(time).collect()
}

fn main() {
    if std::env::args().any(|argument| argument == "--sweep") {
        return compare_algorithms(fastest_conv, times);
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
