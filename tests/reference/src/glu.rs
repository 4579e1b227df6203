//! The gated linear unit by its definition.

use convkit_geometry::glu::Glu;

/// Where each output's value and gate are in the input.
fn pairs(glu: &Glu) -> impl Iterator<Item = [usize; 2]> {
    let [rows, len] = glu.layout();
    (0..rows)
        .flat_map(move |row| (0..len).map(move |i| [0, 1].map(|half| (2 * row + half) * len + i)))
}

pub(crate) fn forward(glu: &Glu, input: &[f64]) -> Vec<f64> {
    pairs(glu).map(|[value, gate]| input[value] / (1.0 + (-input[gate]).exp())).collect()
}

pub(crate) fn gradient(glu: &Glu, input: &[f64], grad: &[f64]) -> Vec<f64> {
    let mut input_grad = vec![0.0; input.len()];
    for ([value, gate], grad) in pairs(glu).zip(grad) {
        let decay = (-input[gate]).exp();
        input_grad[value] = grad / (1.0 + decay);
        input_grad[gate] = grad * input[value] * decay / (1.0 + decay).powi(2);
    }
    input_grad
}
