//! Fits the prices in `src/conv/cost.rs` to random layers: `cargo bench -p convkit-cpu --bench fit`.
//!
//! The `algorithms` benchmark scores them on other layers.

use std::hint::black_box;
use std::time::Instant;

use convkit_cpu::{Context, Isa, Plan, cost_terms, keep_freed_memory};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::operands::{for_timing, slices};
use convkit_reference::ops::conv_pass;
use convkit_reference::{Rng, realistic};

const LAYERS: usize = 240;
const ROUNDS: usize = 3;

/// The terms of one algorithm on one layer, each over its time.
type Row = Vec<f64>;

/// For each algorithm, the mean nanoseconds of the three passes and of inference on packed weights.
/// They take turns, so that a busy spell of the machine falls on all alike.
fn times(algorithms: &[ConvGeometry], isa: Isa, rng: &mut Rng) -> Vec<f64> {
    let mut totals = vec![0.0; algorithms.len()];
    let passes = Pass::ALL.map(|pass| (pass, false)).into_iter().chain([(Pass::Forward, true)]);
    for (pass, keeps_weights) in passes {
        let inputs = for_timing(&conv_pass(algorithms[0], pass), rng);
        let context = Context { isa, keeps_weights, ..Context::current() };
        let pack = |geometry: &ConvGeometry| {
            Plan::new(&conv_pass(*geometry, pass), &context)
                .expect("no forced kernel")
                .pack(slices(&inputs))
        };
        let kept: Vec<_> =
            algorithms.iter().map(|geometry| keeps_weights.then(|| pack(geometry))).collect();
        let mut least = vec![f64::INFINITY; algorithms.len()];
        for index in (0..algorithms.len()).cycle().take(ROUNDS * algorithms.len()) {
            let start = Instant::now();
            black_box(match &kept[index] {
                Some(packed) => packed.run(slices(&inputs)),
                None => pack(&algorithms[index]).run(slices(&inputs)),
            });
            least[index] = least[index].min(start.elapsed().as_nanos() as f64);
        }
        totals.iter_mut().zip(least).for_each(|(total, time)| *total += time / 4.0);
    }
    totals
}

/// The prices, none negative, of least squared relative error. It settles one price at a time.
fn fit(rows: &[Row]) -> Vec<f64> {
    let mut prices = vec![0.0; rows[0].len()];
    for term in (0..prices.len()).cycle().take(100_000) {
        let slope: f64 = rows.iter().map(|row| row[term] * error(row, &prices)).sum();
        let curvature: f64 = rows.iter().map(|row| row[term] * row[term]).sum();
        prices[term] = (prices[term] - slope / curvature).max(0.0);
    }
    prices
}

fn error(row: &Row, prices: &[f64]) -> f64 {
    row.iter().zip(prices).map(|(term, price)| term * price).sum::<f64>() - 1.0
}

fn main() {
    keep_freed_memory();
    let isas: Vec<_> = Isa::available().filter(|isa| isa.name() != "portable").collect();
    let mut rng = Rng::with_seed(1);
    let [mut direct, mut winograd] = [Vec::new(), Vec::new()];
    for _ in 0..LAYERS {
        let algorithms = realistic::layer_with_a_choice(&mut rng).geometry().algorithms();
        let by_isa: Vec<_> = isas.iter().map(|&isa| times(&algorithms, isa, &mut rng)).collect();
        for (index, geometry) in algorithms.iter().enumerate() {
            let time = by_isa.iter().map(|times| times[index]).sum::<f64>() / isas.len() as f64;
            let rows = if geometry.winograd().is_some() { &mut winograd } else { &mut direct };
            rows.push(cost_terms(geometry).iter().map(|term| term / time).collect::<Row>());
        }
    }
    for (name, rows) in [("DIRECT_PRICES", direct), ("WINOGRAD_PRICES", winograd)] {
        let prices = fit(&rows);
        let mean_error =
            rows.iter().map(|row| error(row, &prices).abs()).sum::<f64>() / rows.len() as f64;
        let listed: Vec<_> = prices.iter().map(|price| format!("{price:.2e}")).collect();
        println!("{name} = [{}], off by {:.0}% on average", listed.join(", "), 100.0 * mean_error);
    }
}
