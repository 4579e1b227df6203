//! Row convolution by its definition.

use convkit_geometry::Activation;
use convkit_geometry::operator::Named;
use convkit_geometry::row::RowGeometry;

use crate::activation;

/// Calls `visit(output, channel, links)` for each output that counts, with its `(input, weight)` pairs.
fn for_each_output(geometry: &RowGeometry, mut visit: impl FnMut(usize, usize, &[(usize, usize)])) {
    let time = geometry.time();
    let channels = geometry.channels();
    for item in 0..geometry.batch() {
        let [inputs, outputs] = geometry.item_lens(item);
        for channel in 0..channels {
            let at = |steps: usize, step: usize| match geometry.channels_first() {
                true => (item * channels + channel) * steps + step,
                false => (item * steps + step) * channels + channel,
            };
            for output in 0..outputs {
                let link = |tap: usize| {
                    let step = (output * time.stride + tap * time.dilation)
                        .checked_sub(time.pad_before)?;
                    (step < inputs).then(|| (at(time.input, step), channel * time.kernel + tap))
                };
                visit(
                    at(time.output, output),
                    channel,
                    &(0..time.kernel).filter_map(link).collect::<Vec<_>>(),
                );
            }
        }
    }
}

/// The result before the activation.
pub fn linear(geometry: &RowGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let input = &inputs["input"];
    let weight = &inputs["weight"];
    let bias = inputs.get("bias");
    let mut result = vec![0.0; geometry.output_shape().iter().product()];
    for_each_output(geometry, |output, channel, links| {
        let sum: f64 = links.iter().map(|&(x, w)| input[x] * weight[w]).sum();
        result[output] = sum + bias.map_or(0.0, |bias| bias[channel]);
    });
    result
}

/// Past an item's end the result is 0, whatever the activation makes of 0.
pub fn forward(geometry: &RowGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let activated = activation::apply(geometry.activation(), &linear(geometry, inputs));
    let mut result = vec![0.0; activated.len()];
    for_each_output(geometry, |output, _, _| result[output] = activated[output]);
    result
}

/// Without an input, the weight's gradient is not wanted, and comes out as zero.
pub fn gradients(
    geometry: &RowGeometry,
    inputs: &Named<Vec<f64>>,
) -> Vec<(&'static str, Vec<f64>)> {
    let input = inputs.get("input");
    let weight = &inputs["weight"];
    let grad = match geometry.activation() {
        Activation::Identity => inputs["grad"].clone(),
        other => activation::chain(other, &linear(geometry, inputs), &inputs["grad"]),
    };
    let mut input_grad = vec![0.0; geometry.input_shape().iter().product()];
    let mut weight_grad = vec![0.0; weight.len()];
    let mut bias_grad = vec![0.0; geometry.channels()];
    for_each_output(geometry, |output, channel, links| {
        bias_grad[channel] += grad[output];
        for &(x, w) in links {
            input_grad[x] += grad[output] * weight[w];
            weight_grad[w] += grad[output] * input.map_or(0.0, |input| input[x]);
        }
    });
    vec![("input", input_grad), ("weight", weight_grad), ("bias", bias_grad)]
}
