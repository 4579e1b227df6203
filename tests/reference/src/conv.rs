//! Dense convolution by its definition.

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::Tile;
use fastrand::Rng;

use crate::random_values;

/// The error allowed in f32, relative to the largest value.
pub fn f32_tolerance(geometry: &ConvGeometry) -> f64 {
    if geometry.winograd().is_some_and(|tiles| tiles.contains(&Tile::Four)) { 1e-4 } else { 1e-5 }
}

/// `direct`, or the outputs in a tile along each axis.
pub fn algorithm_name(geometry: &ConvGeometry) -> String {
    geometry.winograd().map_or("direct".into(), |[d, h, w]| {
        format!("{}x{}x{}", d.outputs(), h.outputs(), w.outputs())
    })
}

/// Random operands of one pass, and the right result.
pub struct Sample {
    /// In the order that [`Pass`] names them.
    pub operands: [Vec<f64>; 2],
    /// Never present for a weight gradient.
    pub bias: Option<Vec<f64>>,
    /// The result.
    pub expected: Vec<f64>,
}

impl Sample {
    /// Draws the operands, and half the time a bias.
    pub fn new(rng: &mut Rng, geometry: &ConvGeometry, pass: Pass) -> Self {
        let operands = geometry.operand_lens(pass).map(|len| random_values(rng, len));
        let channels = geometry.result_layout(pass)[1];
        let bias = (pass != Pass::WeightGrad && rng.bool()).then(|| random_values(rng, channels));
        let expected = compute(geometry, pass, [&operands[0], &operands[1]], bias.as_deref());
        Self { operands, bias, expected }
    }
}

/// One pass, by visiting every (input, weight, output) triple that the convolution joins.
pub fn compute(
    geometry: &ConvGeometry,
    pass: Pass,
    [a, b]: [&[f64]; 2],
    bias: Option<&[f64]>,
) -> Vec<f64> {
    let [_, channels, positions] = geometry.result_layout(pass);
    let start = |i: usize| bias.map_or(0.0, |bias| bias[i / positions % channels]);
    let mut result: Vec<f64> = (0..geometry.result_len(pass)).map(start).collect();

    let links = geometry.axes().into_iter().fold(vec![[0; 3]], extend_links);
    let (inputs, outputs, groups) =
        (geometry.group_inputs(), geometry.group_outputs(), geometry.groups());
    for item in 0..geometry.batch() {
        for output in 0..groups * outputs {
            for input in 0..inputs {
                let x =
                    ((item * groups + output / outputs) * inputs + input) * geometry.input_volume();
                let w = (output * inputs + input) * geometry.taps();
                let y = (item * groups * outputs + output) * geometry.output_volume();
                for [i, k, o] in &links {
                    match pass {
                        Pass::Forward => result[y + o] += a[x + i] * b[w + k],
                        Pass::InputGrad => result[x + i] += a[y + o] * b[w + k],
                        Pass::WeightGrad => result[w + k] += a[x + i] * b[y + o],
                    }
                }
            }
        }
    }
    result
}

/// Appends one axis to flat (input, tap, output) positions.
fn extend_links(links: Vec<[usize; 3]>, axis: Axis) -> Vec<[usize; 3]> {
    let mut longer = Vec::new();
    for [i, k, o] in links {
        for tap in 0..axis.kernel {
            for output in 0..axis.output {
                let input =
                    (output * axis.stride + tap * axis.dilation).checked_sub(axis.pad_before);
                if let Some(input) = input.filter(|&input| input < axis.input) {
                    longer.push([
                        i * axis.input + input,
                        k * axis.kernel + tap,
                        o * axis.output + output,
                    ]);
                }
            }
        }
    }
    longer
}
