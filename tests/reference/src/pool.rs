//! Dense pooling by its definition.

use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::Named;
use fastrand::Rng;

use crate::conv::links;
use crate::values::random_values;

/// The largest entries, and their taps.
pub(crate) fn max(geometry: &SlidingWindows, image: &[f64]) -> Vec<(&'static str, Vec<f64>)> {
    let len = geometry.planes() * geometry.positions();
    let mut output = vec![f64::NEG_INFINITY; len];
    let mut indices = vec![-1.0; len];
    // They list the taps of each window in row-major order.
    let links = links(geometry.axes());
    for plane in 0..geometry.planes() {
        for &[entry, tap, window] in &links {
            let value = image[plane * geometry.volume() + entry];
            let window = plane * geometry.positions() + window;
            if indices[window] < 0.0 || value > output[window] || value.is_nan() {
                output[window] = value;
                indices[window] = tap as f64;
            }
        }
    }
    vec![("output", output), ("indices", indices)]
}

pub(crate) fn max_grad(geometry: &SlidingWindows, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let grad = &inputs["grad"];
    let indices = &inputs["indices"];
    let mut image = vec![0.0; geometry.planes() * geometry.volume()];
    let links = links(geometry.axes());
    for plane in 0..geometry.planes() {
        for &[entry, tap, window] in &links {
            let window = plane * geometry.positions() + window;
            if indices[window] == tap as f64 {
                image[plane * geometry.volume() + entry] += grad[window];
            }
        }
    }
    image
}

/// Those of a random image. Each plane has a peak, which wins every window that holds it.
pub(crate) fn possible_indices(geometry: &SlidingWindows) -> Vec<f64> {
    let len = geometry.planes() * geometry.volume();
    let mut image = random_values(&mut Rng::with_seed(len as u64), len);
    let centre = geometry.axes().iter().fold(0, |outer, axis| outer * axis.input + axis.input / 2);
    image.chunks_mut(geometry.volume()).for_each(|plane| plane[centre] = 2.0);
    max(geometry, &image).into_iter().collect::<Named<_>>()["indices"].clone()
}

/// Such a window gives negative infinity, beside which no error can be measured.
pub(crate) fn has_a_window_of_padding(geometry: &SlidingWindows) -> bool {
    let mut is_padding = vec![true; geometry.positions()];
    links(geometry.axes()).into_iter().for_each(|[_, _, window]| is_padding[window] = false);
    is_padding.contains(&true)
}
