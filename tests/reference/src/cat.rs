//! Joining tensors by its definition.

use convkit_geometry::cat::{Cat, CatGrad};
use convkit_geometry::operator::Named;

pub(crate) fn forward(cat: &Cat, parts: &Named<Vec<f64>>) -> Vec<f64> {
    let [rows, _] = cat.layout();
    let mut output = Vec::new();
    for row in 0..rows {
        for part in parts.values() {
            output.extend(part.chunks(part.len() / rows).nth(row).expect("a row"));
        }
    }
    output
}

pub(crate) fn gradient(CatGrad { cat, part }: &CatGrad, grad: &[f64]) -> Vec<f64> {
    let [_, len] = cat.layout();
    grad.chunks(len).flat_map(|row| &row[cat.columns(*part)]).copied().collect()
}
