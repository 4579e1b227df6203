//! Prints the error of each algorithm in f32: `cargo bench -p convkit-cpu --bench accuracy`.

use convkit_cpu::{Element, Isa};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::conv::algorithm_name;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, random_values, relative_error};

const CHANNELS: [usize; 4] = [64, 128, 256, 512];

/// The larger error of two trials: all values in `[-1, 1)`, and the first operand as after a ReLU.
fn error(shape: Shape, algorithm: usize, pass: Pass) -> f64 {
    let direct = shape.geometry();
    let geometry = shape.geometry().algorithms()[algorithm];
    let mut rng = Rng::with_seed(0);
    let trial = |floor: f64| {
        let [mut a, b] = direct.operand_lens(pass).map(|len| random_values(&mut rng, len));
        a.iter_mut().for_each(|value| *value = value.max(floor));
        let [single_a, single_b] =
            [&a, &b].map(|values| values.iter().map(|&value| value as f32).collect::<Vec<_>>());
        let got =
            f32::run(Isa::best(), &Op::Conv(geometry, pass), &[&single_a, &single_b]).remove(0);
        let want = f64::run(Isa::best(), &Op::Conv(direct, pass), &[&a, &b]).remove(0);
        relative_error(&got.into_iter().map(f64::from).collect::<Vec<_>>(), &want)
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
