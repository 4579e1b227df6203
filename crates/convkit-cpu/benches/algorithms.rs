//! How close the automatic algorithm comes to the fastest one:
//! `cargo bench -p convkit-cpu --bench algorithms -- [--all]`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use convkit_cpu::{CHOICES, run};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::Rng;
use convkit_reference::operands::{for_timing, slices};
use convkit_reference::ops::conv_pass;
use convkit_reference::sweep::compare_algorithms;

/// The least time in ms of each pass of each algorithm. They take turns, so that a busy spell of
/// the machine falls on all alike.
fn times(algorithms: &[ConvGeometry], rng: &mut Rng) -> Vec<[f64; 3]> {
    let inputs = Pass::ALL.map(|pass| for_timing(&conv_pass(algorithms[0], pass), rng));
    let mut times = vec![[f64::INFINITY; 3]; algorithms.len()];
    let start = Instant::now();
    let mut rounds = 0;
    while rounds < 3 || start.elapsed() < Duration::from_millis(700) {
        for (geometry, times) in algorithms.iter().zip(&mut times) {
            for ((pass, inputs), least) in Pass::ALL.into_iter().zip(&inputs).zip(times) {
                let call = Instant::now();
                black_box(run(&conv_pass(*geometry, pass), slices(inputs)));
                *least = least.min(call.elapsed().as_secs_f64() * 1e3);
            }
        }
        rounds += 1;
    }
    times
}

fn main() {
    let mut rng = Rng::with_seed(0);
    compare_algorithms(CHOICES.fastest_conv, |algorithms| times(algorithms, &mut rng));
}
