//! Activations by their definitions.

use std::f64::consts::TAU;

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
        Function::Relu6 => (x.clamp(0.0, 6.0), f64::from(0.0 < x && x < 6.0)),
        Function::Gelu => (x * normal_share(x), normal_share(x) + x * normal_density(x)),
        Function::HardSwish if x <= -3.0 => (0.0, 0.0),
        Function::HardSwish if x >= 3.0 => (x, 1.0),
        Function::HardSwish => (x * (x + 3.0) / 6.0, (2.0 * x + 3.0) / 6.0),
        Function::Sigmoid => (1.0 / (1.0 + (-x).exp()), 0.25 / (x / 2.0).cosh().powi(2)),
        Function::Tanh => (x.tanh(), 1.0 / x.cosh().powi(2)),
    }
}

fn normal_density(x: f64) -> f64 {
    (-x * x / 2.0).exp() / TAU.sqrt()
}

/// `1/2 + density * (x + x^3 / 3 + x^5 / (3 * 5) + ..)`.
fn normal_share(x: f64) -> f64 {
    if x.abs() > 9.0 {
        return f64::from(x > 0.0);
    }
    let mut sum = 0.0;
    let mut term = x;
    let mut odd = 1.0;
    while term.abs() > 1e-18 * f64::abs(sum) {
        sum += term;
        odd += 2.0;
        term *= x * x / odd;
    }
    0.5 + normal_density(x) * sum
}

/// Whether `x` is so near a jump of some activation's slope that rounding decides which applies.
pub fn is_near_a_kink(x: f64) -> bool {
    [-3.0, 0.0, 3.0, 6.0].iter().any(|kink| (x - kink).abs() < 1e-4)
}
