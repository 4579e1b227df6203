//! Times random realistic convolutions beside Burn's own, to find the shapes that we are slow on.

use std::time::Duration;

use anyhow::Result;
use burn_convkit::ConvkitBackend;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, realistic};

use crate::conv::{conv_of, conv2d, conv3d};
use crate::timing::{Operator, Pass, Timer};

const PASSES: [Pass; 2] = [Pass::Forward, Pass::Train];
const ROUNDS: usize = 3;
/// Below this speed-up, a layer is more than 10% slower than Burn's.
const CLIFF: f64 = 1.0 / 1.1;

/// Prints a line for each of `count` layers, and a summary of each pass.
pub fn run<B: ConvkitBackend>(count: usize, mut timer: Timer<B>) -> Result<()> {
    let device = timer.device;
    timer.budget = Duration::from_millis(10);
    let mut rng = Rng::with_seed(2);
    let mut speed_ups = PASSES.map(|_| Vec::new());
    println!(
        "for each layer, forward and in training: our ms, our rate, and Burn's time over ours"
    );
    for shape in std::iter::repeat_with(|| realistic::layer(&mut rng)).take(count) {
        let subject = match shape.size[0] {
            1 => conv2d::<B>(&conv_of(&shape, 2), false, device)?,
            _ => conv3d::<B>(&conv_of(&shape, 3), false, device)?,
        };
        let burn = subject.burn.as_ref().expect("Burn has convolutions");
        print!("{:58}", describe(&shape));
        for (pass, speed_ups) in PASSES.into_iter().zip(&mut speed_ups) {
            let [ms, burn_ms] = best_ms(&timer, [&subject.ours, burn], pass)?;
            let speed_up = burn_ms / ms;
            print!("{ms:9.3}{:>13}{speed_up:7.2}x", subject.work.rate(pass, ms));
            speed_ups.push(speed_up);
        }
        println!();
    }
    for (pass, speed_ups) in PASSES.into_iter().zip(speed_ups) {
        let mean =
            (speed_ups.iter().map(|speed_up| speed_up.ln()).sum::<f64>() / count as f64).exp();
        let worst = speed_ups.iter().copied().fold(f64::INFINITY, f64::min);
        let cliffs = speed_ups.iter().filter(|&&speed_up| speed_up < CLIFF).count();
        println!(
            "{}: geometric mean {mean:.1}x, worst {worst:.2}x, {cliffs} of {count} more than 10% slower",
            pass.name()
        );
    }
    Ok(())
}

/// Each side's best median. They take turns, so that a busy spell of the machine falls on both.
fn best_ms<B: ConvkitBackend>(
    timer: &Timer<B>,
    sides: [&Operator; 2],
    pass: Pass,
) -> Result<[f64; 2]> {
    let mut best = [f64::INFINITY; 2];
    for _ in 0..ROUNDS {
        for (side, best) in sides.iter().zip(&mut best) {
            *best = best.min(timer.median_ms(|| side(pass))?);
        }
    }
    Ok(best)
}

fn describe(
    &Shape { batch, channels: [inputs, outputs], groups, size, kernel, stride, .. }: &Shape,
) -> String {
    format!("{batch} x {inputs}->{outputs}/{groups} {size:?} k{kernel:?} s{}", stride[2])
}
