//! The sparse operators as loops over a map's pairs.

use convkit_geometry::conv::Pass;
use convkit_geometry::operator::Named;
use convkit_geometry::sparse::{Map, PoolGeometry, Scale, SparseConv, SparseGeometry, SparseSum};

/// `[input row, tap, output row]`, in the order that decides a maximum's ties.
fn pairs(map: &Map) -> Vec<[usize; 3]> {
    let links = map.links();
    let pair = |row, pair: usize| [links.sources()[pair] as usize, links.taps()[pair].into(), row];
    (0..links.rows()).flat_map(|row| links.pairs(row).map(move |index| pair(row, index))).collect()
}

pub fn conv(operator: &SparseConv, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let mut sums =
        product(&operator.geometry, operator.pass(), &inputs["input"], &inputs["weight"]);
    if let Some(bias) = inputs.get("bias") {
        sums.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, bias)| *sum += bias);
    }
    sums
}

pub fn weight_grad(geometry: &SparseGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    product(geometry, Pass::WeightGrad, &inputs["input"], &inputs["grad"])
}

fn product(geometry: &SparseGeometry, pass: Pass, a: &[f64], b: &[f64]) -> Vec<f64> {
    let SparseGeometry { inputs, outputs, .. } = *geometry;
    let mut result = vec![0.0; geometry.result_spec(pass).len()];
    for [source, tap, row] in pairs(&geometry.map) {
        for input in 0..inputs {
            for output in 0..outputs {
                let x = source * inputs + input;
                let y = row * outputs + output;
                let w = (tap * inputs + input) * outputs + output;
                match pass {
                    Pass::Forward => result[y] += a[x] * b[w],
                    Pass::InputGrad => result[x] += a[y] * b[w],
                    Pass::WeightGrad => result[w] += a[x] * b[y],
                }
            }
        }
    }
    result
}

pub fn sum(operator: &SparseSum, input: &[f64]) -> Vec<f64> {
    let PoolGeometry { ref map, channels } = operator.geometry;
    let pairs = pairs(map);
    let mut by_source = vec![0.0; map.input_rows()];
    let mut by_result = vec![0.0; map.output_rows()];
    for &[source, _, row] in &pairs {
        by_source[source] += 1.0;
        by_result[row] += 1.0;
    }
    let mut sums = vec![0.0; map.output_rows() * channels];
    for &[source, _, row] in &pairs {
        let count = match operator.scale {
            Scale::None => 1.0,
            Scale::ByResult => by_result[row],
            Scale::BySource => by_source[source],
        };
        for channel in 0..channels {
            sums[row * channels + channel] += input[source * channels + channel] / count;
        }
    }
    sums
}

pub fn max(geometry: &PoolGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let input = &inputs["input"];
    winners(geometry, input).into_iter().map(|winner| winner.map_or(0.0, |x| input[x])).collect()
}

pub fn max_grad(geometry: &PoolGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let mut sums = vec![0.0; inputs["input"].len()];
    for (winner, grad) in winners(geometry, &inputs["input"]).into_iter().zip(&inputs["grad"]) {
        if let Some(x) = winner {
            sums[x] += grad;
        }
    }
    sums
}

/// The input element that is largest for each output element, among values that are not NaN.
fn winners(geometry: &PoolGeometry, input: &[f64]) -> Vec<Option<usize>> {
    let PoolGeometry { ref map, channels } = *geometry;
    let mut winners: Vec<Option<usize>> = vec![None; map.output_rows() * channels];
    for [source, _, row] in pairs(map) {
        for channel in 0..channels {
            let x = source * channels + channel;
            let winner = &mut winners[row * channels + channel];
            if winner.is_none_or(|best| input[x] > input[best]) {
                *winner = Some(x);
            }
        }
    }
    winners
}
