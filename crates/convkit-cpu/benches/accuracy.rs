//! Prints the error of each algorithm in f32: `cargo bench -p convkit-cpu --bench accuracy`.

use convkit_cpu::{Element, run};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_geometry::operator::Named;
use convkit_reference::conv::algorithm_name;
use convkit_reference::operands::{narrow, slices, widen};
use convkit_reference::ops::conv_pass;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, random_values, relative_error};

const CHANNELS: [usize; 4] = [64, 128, 256, 512];

fn output<T: Element>(op: &Op, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    widen(run(op, slices(&narrow(op, inputs, T::from_f64))))["output"].clone()
}

/// The larger error of two trials: all values in `[-1, 1)`, and the input as after a ReLU.
fn error(shape: Shape, algorithm: usize, pass: Pass) -> f64 {
    let direct = conv_pass(shape.geometry(), pass);
    let measured = conv_pass(shape.geometry().algorithms()[algorithm], pass);
    let mut rng = Rng::with_seed(0);
    let trial = |floor: f64| {
        let mut inputs = direct.inputs().map(|_, spec| random_values(&mut rng, spec.len()));
        inputs["input"].iter_mut().for_each(|value| *value = value.max(floor));
        relative_error(&output::<f32>(&measured, &inputs), &output::<f64>(&direct, &inputs))
    };
    [-1.0, 0.0].map(trial).into_iter().fold(0.0, f64::max)
}

fn main() {
    println!(
        "| Kernel | Tile | Pass | {} |\n|---|---|---|---|---|---|---|",
        CHANNELS.map(|count| count.to_string()).join(" | ")
    );
    for (name, size, kernel, shown) in [
        ("3x3", [1, 28, 28], [1, 3, 3], &["1x2x2", "1x4x4"][..]),
        ("3x3x3", [8; 3], [3; 3], &["2x2x2", "2x4x4", "4x4x4"]),
        ("5x5", [1, 28, 28], [1, 5, 5], &["1x2x2"]),
        ("7x7", [1, 14, 14], [1, 7, 7], &["1x2x2"]),
        ("5x5x5", [6; 3], [5; 3], &["2x2x2"]),
    ] {
        let shape = |channels| Shape::new(2, [channels; 2], size, kernel);
        for (algorithm, tile) in
            shape(1).geometry().algorithms().iter().map(algorithm_name).enumerate()
        {
            for pass in
                Pass::ALL.into_iter().filter(|_| algorithm == 0 || shown.contains(&tile.as_str()))
            {
                let errors = CHANNELS
                    .map(|channels| format!("{:.1e}", error(shape(channels), algorithm, pass)));
                println!("| {name} | {tile} | {pass:?} | {} |", errors.join(" | "));
            }
        }
    }
}
