//! Activations by their definitions.

use convkit_geometry::Activation;
use convkit_geometry::activation::Function;

/// The activation of each argument.
pub fn apply(activation: Activation, arguments: &[f64]) -> Vec<f64> {
    arguments.iter().map(|&x| value_and_slope(activation, x).0).collect()
}

/// The gradient of each argument, given that of its activation.
pub fn chain(activation: Activation, arguments: &[f64], grads: &[f64]) -> Vec<f64> {
    let slopes = arguments.iter().map(|&x| value_and_slope(activation, x).1);
    grads.iter().zip(slopes).map(|(grad, slope)| grad * slope).collect()
}

fn value_and_slope(activation: Activation, x: f64) -> (f64, f64) {
    let (function, slope) = Function::and_slope(activation);
    match function {
        Function::Relu if x <= 0.0 => (0.0, 0.0),
        Function::LeakyRelu if x <= 0.0 => (slope * x, slope),
        Function::Identity | Function::Relu | Function::LeakyRelu => (x, 1.0),
        Function::Silu => {
            let denominator = 1.0 + (-x).exp();
            (x / denominator, (denominator + x * (-x).exp()) / denominator.powi(2))
        }
    }
}
