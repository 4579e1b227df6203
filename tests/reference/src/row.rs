//! Row convolution by its definition.

use convkit_geometry::row::RowGeometry;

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
pub fn linear(
    geometry: &RowGeometry,
    input: &[f64],
    weight: &[f64],
    bias: Option<&[f64]>,
) -> Vec<f64> {
    let mut result = vec![0.0; geometry.output_shape().iter().product()];
    for_each_output(geometry, |output, channel, links| {
        let sum: f64 = links.iter().map(|&(x, w)| input[x] * weight[w]).sum();
        result[output] = sum + bias.map_or(0.0, |bias| bias[channel]);
    });
    result
}

/// The gradients of [`linear`]: of the input, and of the weight and then the bias.
pub fn gradients(
    geometry: &RowGeometry,
    input: &[f64],
    weight: &[f64],
    grad: &[f64],
) -> [Vec<f64>; 2] {
    let mut input_grad = vec![0.0; input.len()];
    let mut parameters = vec![0.0; weight.len() + geometry.channels()];
    for_each_output(geometry, |output, channel, links| {
        parameters[weight.len() + channel] += grad[output];
        for &(x, w) in links {
            input_grad[x] += grad[output] * weight[w];
            parameters[w] += grad[output] * input[x];
        }
    });
    [input_grad, parameters]
}
