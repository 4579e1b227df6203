//! Times each pass without Burn: `cargo bench -p convkit-cpu --bench conv -- [FILTER]`.

use std::hint::black_box;
use std::time::Duration;

use convkit_cpu::{Element, Isa};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::conv::algorithm_name;
use convkit_reference::shapes::network_layers;
use convkit_reference::{Rng, median_ms};

fn main() {
    let filter =
        std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    let mut rng = Rng::with_seed(0);
    println!("ms and GFLOP/s of forward, input gradient and weight gradient on {:?}", Isa::best());
    for (name, shape) in network_layers().into_iter().filter(|(name, _)| name.contains(&filter)) {
        for geometry in shape.geometry().algorithms() {
            print!("{name:20}{:7}", algorithm_name(&geometry));
            for pass in Pass::ALL {
                let [a, b] = geometry
                    .operand_lens(pass)
                    .map(|len| (0..len).map(|_| rng.f32() - 0.5).collect::<Vec<_>>());
                let ms = median_ms(Duration::from_millis(250), || {
                    black_box(f32::run(Isa::best(), &Op::Conv(geometry, pass), &[&a, &b]));
                });
                print!("{ms:9.2}{:5.0}", 2e-6 * geometry.multiply_adds() / ms);
            }
            println!();
        }
    }
}
