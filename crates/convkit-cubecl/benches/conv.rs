//! Times each pass without Burn: `cargo bench -p convkit-cubecl --features wgpu -- [FILTER]`.
//!
//! Calls are queued in batches, so this is the kernels' throughput, not one call's latency.

use std::time::Duration;

use convkit_cubecl::Gpu;
use convkit_geometry::conv::Pass;
use convkit_reference::conv::network_layers;
use convkit_reference::{Rng, median_ms};
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::wgpu::WgpuRuntime;

const BATCH: usize = 16;

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let client = WgpuRuntime::client(&Default::default());
    let gpu = Gpu::new(&client, ElemType::Float(FloatKind::F32).into()).unwrap();
    let mut rng = Rng::with_seed(0);
    println!("microseconds and TFLOP/s of forward, input gradient and weight gradient");
    for (name, shape) in network_layers().into_iter().filter(|(name, _)| name.contains(&filter)) {
        let geometry = shape.geometry();
        print!("{name:20}");
        for pass in Pass::ALL {
            let [a, b] = geometry.operand_lens(pass).map(|len| {
                client.create_from_slice(f32::as_bytes(
                    &(0..len).map(|_| rng.f32() - 0.5).collect::<Vec<_>>(),
                ))
            });
            let ms = median_ms(Duration::from_millis(20), || {
                (0..BATCH).for_each(|_| drop(gpu.conv(&geometry, pass, [&a, &b], None).unwrap()));
                cubecl::future::block_on(client.sync()).unwrap();
            }) / BATCH as f64;
            print!("{:7.0}{:5.1}", ms * 1e3, 2e-9 * geometry.multiply_adds() / ms);
        }
        println!();
    }
}
