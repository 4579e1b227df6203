//! Times each pass without Burn: `cargo bench -p convkit-cpu --bench conv -- [FILTER] [--all-isas]`.

use std::hint::black_box;
use std::time::Duration;

use convkit_cpu::{Context, Isa, Plan};
use convkit_geometry::conv::{Conv, ConvGeometry, Epilogue, Pass};
use convkit_geometry::{Activation, Op};
use convkit_reference::conv::algorithm_name;
use convkit_reference::operands::{for_timing, slices};
use convkit_reference::ops::conv_pass;
use convkit_reference::shapes::network_layers;
use convkit_reference::{Rng, median_ms};

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let all_isas = std::env::args().any(|argument| argument == "--all-isas");
    let isas = if all_isas { Isa::available().collect() } else { vec![Isa::best()] };
    println!(
        "ms and GFLOP/s of forward, input gradient, weight gradient, and forward with bias, residual and ReLU"
    );
    for (name, shape) in network_layers().into_iter().filter(|(name, _)| name.contains(&filter)) {
        for geometry in shape.geometry().algorithms() {
            for &isa in &isas {
                print!("{name:20}{:7}{:9}", algorithm_name(&geometry), isa.name());
                for op in passes(geometry) {
                    let ms = time(&op, &Context { isa, ..Context::current() });
                    print!("{ms:9.2}{:5.0}", 2e-6 * geometry.multiply_adds() / ms);
                }
                println!();
            }
        }
    }
}

fn passes(geometry: ConvGeometry) -> impl Iterator<Item = Op> {
    let epilogue = Epilogue {
        bias: true,
        norm: None,
        residual: true,
        activation: Activation::Relu,
        keeps_argument: false,
    };
    let fused = Conv { geometry, transposed: false, epilogue };
    Pass::ALL.map(|pass| conv_pass(geometry, pass)).into_iter().chain([fused.into()])
}

/// Of planning, packing and running.
fn time(op: &Op, context: &Context) -> f64 {
    let inputs = for_timing(op, &mut Rng::with_seed(0));
    median_ms(Duration::from_millis(250), || {
        black_box(Plan::new(op, context).expect("no forced kernel").run(slices(&inputs)));
    })
}
