//! Random layers of the kinds that networks have, for sweeps and for fitting cost models.

use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::shapes::Shape;
use crate::values::pick;

/// The multiply-adds of a layer: from one that lasts microseconds to one that lasts milliseconds.
const WORK: RangeInclusive<f64> = 3e5..=6e8;
/// The most values in a layer's input or output.
const MOST_VALUES: usize = 3 << 20;

/// A layer of a 1D, 2D or 3D network. It has no dilation.
pub fn layer(rng: &mut Rng) -> Shape {
    loop {
        let shape = draw(rng);
        let geometry = shape.geometry();
        let [inputs, outputs] = shape.channels;
        let values = shape.batch
            * (inputs * geometry.input_volume()).max(outputs * geometry.output_volume());
        if WORK.contains(&geometry.multiply_adds()) && values <= MOST_VALUES {
            return shape;
        }
    }
}

/// A [`layer`] that has a choice of algorithms.
pub fn layer_with_a_choice(rng: &mut Rng) -> Shape {
    let has_a_choice = |shape: &Shape| {
        shape.groups < shape.channels[0].max(2) && shape.geometry().algorithms().len() > 1
    };
    std::iter::repeat_with(|| layer(rng)).find(has_a_choice).expect("an endless supply")
}

fn draw(rng: &mut Rng) -> Shape {
    let axes = pick(rng, [1, 2, 2, 2, 3, 3]);
    let per_axis = |len: usize| std::array::from_fn(|axis| if axis + axes < 3 { 1 } else { len });
    let channels = |rng: &mut Rng| {
        pick(rng, [8, 16, 24, 32, 40, 48, 64, 96, 128, 160, 192, 256, 320, 512, 768, 1024])
    };
    let side = match axes {
        1 => rng.usize(16..32) << rng.usize(..10),
        2 => rng.usize(5..10) << rng.usize(..6),
        _ => rng.usize(4..8) << rng.usize(..4),
    } + pick(rng, [0, 0, 1]);
    let inputs = channels(rng);
    let outputs = if rng.bool() { inputs } else { channels(rng) };
    let batch = pick(rng, [1, 1, 1, 2, 4, 8, 32]);
    let plain = |channels, kernel| Shape::new(batch, channels, per_axis(side), per_axis(kernel));
    let stride = per_axis(pick(rng, [1, 1, 1, 2]));
    let kernel = pick(rng, [3, 3, 3, 3, 5, 7]);
    match rng.usize(..12) {
        0..3 => Shape { stride, ..plain([inputs, outputs], 1) },
        3..7 => Shape { stride, ..plain([inputs, outputs], kernel) },
        7 => Shape { stride, groups: inputs, ..plain([inputs; 2], kernel) },
        8 => Shape {
            stride,
            groups: pick(rng, [2, 8, inputs / 8, inputs / 4]),
            ..plain([inputs; 2], 3)
        },
        9 => Shape { stride, ..plain([pick(rng, [1, 3, 4]), outputs.min(96)], kernel) },
        10 => plain([inputs.min(128), pick(rng, [1, 2, 3, 5])], pick(rng, [1, 3])),
        _ => {
            let patch = pick(rng, [2, 4, 8]).min(side);
            Shape {
                stride: per_axis(patch),
                padding: [(0, 0); 3],
                ..plain([pick(rng, [3, inputs]), outputs], patch)
            }
        }
    }
}
