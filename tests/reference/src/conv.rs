//! Dense convolution by its definition.

use convkit_geometry::Axis;
use convkit_geometry::conv::{Conv, ConvGeometry, ConvWeightGrad, Pass};
use convkit_geometry::operator::Named;

use crate::{activation, norm};

/// `direct`, or the outputs in a tile along each axis.
pub fn algorithm_name(geometry: &ConvGeometry) -> String {
    geometry.winograd().map_or("direct".into(), |[d, h, w]| {
        format!("{}x{}x{}", d.outputs(), h.outputs(), w.outputs())
    })
}

/// The output, and the activation's argument.
pub(crate) fn fused(operator: &Conv, inputs: &Named<Vec<f64>>) -> Vec<(&'static str, Vec<f64>)> {
    let factors = [&inputs["input"][..], &inputs["weight"]];
    let bias = inputs.get("bias").map(Vec::as_slice);
    let mut argument = compute(&operator.geometry, operator.pass(), factors, bias);
    if let Some(geometry) = operator.norm() {
        let mut of_norm = inputs.clone();
        of_norm["input"] = argument;
        argument = norm::linear(&geometry, &of_norm);
    }
    if let Some(residual) = inputs.get("residual") {
        argument.iter_mut().zip(residual).for_each(|(sum, residual)| *sum += residual);
    }
    let output = activation::apply(operator.epilogue.activation, &argument);
    vec![("output", output), ("argument", argument)]
}

pub(crate) fn weight_grad(operator: &ConvWeightGrad, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    compute(&operator.geometry, Pass::WeightGrad, [&inputs["input"], &inputs["grad"]], None)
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

    let links = links(geometry.axes());
    let inputs = geometry.group_inputs();
    let outputs = geometry.group_outputs();
    let groups = geometry.groups();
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

/// The flat (input, tap, output) positions that a kernel joins.
pub(crate) fn links(axes: [Axis; 3]) -> Vec<[usize; 3]> {
    axes.into_iter().fold(vec![[0; 3]], extend_links)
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
