//! Norms of huge values give the right answer or NaN, never a wrong number.

use convkit_geometry::norm::Sets;
use convkit_geometry::{Activation, Op};
use convkit_reference::ops;

use crate::device::{reference, repeated, run};

const ACTIVATIONS: [Activation; 4] =
    [Activation::Identity, Activation::Relu, Activation::LeakyRelu(0.25), Activation::Silu];
const LAYOUTS: [(Sets, &[usize]); 3] =
    [(Sets::Groups(2), &[2, 4, 52]), (Sets::Channels, &[2, 4, 52]), (Sets::Channels, &[104, 4])];
const LEN: usize = 416;
const CHANNELS: usize = 4;

/// A norm's results on one input.
struct Results {
    means: Vec<f64>,
    variances: Vec<f64>,
    output: Vec<f64>,
    input_grad: Vec<f64>,
    parameter_grads: Vec<f64>,
}

type Compute = fn(&Op, &[Vec<f64>]) -> Vec<Vec<f64>>;

impl Results {
    /// Runs the three `passes` as a layer does: the later ones take the moments of the first.
    fn of(passes: &[Op], input: &[f64], compute: Compute) -> Self {
        let moments = compute(&passes[0], &[input.to_vec()]).remove(0);
        let (means, variances) = moments.split_at(moments.len() / 2);
        let gamma = repeated(&[1.5], CHANNELS);
        let beta = repeated(&[0.25], CHANNELS);
        let grad = repeated(&[0.5, -1.0, 2.0, 0.25, 1.0], LEN);
        let operands = [input.to_vec(), gamma, beta, moments.clone(), grad];
        let mut grads = compute(&passes[2], &operands);
        Self {
            means: means.to_vec(),
            variances: variances.to_vec(),
            output: compute(&passes[1], &operands[..4]).remove(0),
            input_grad: grads.remove(0),
            parameter_grads: grads.remove(0),
        }
    }

    fn all(&self) -> [(&str, &[f64]); 5] {
        [
            ("means", &self.means),
            ("variances", &self.variances),
            ("output", &self.output),
            ("input gradient", &self.input_grad),
            ("parameter gradients", &self.parameter_grads),
        ]
    }
}

/// Compares every layout and activation with the reference, on an input that repeats `pattern`.
fn check(pattern: &[f32], allows_nan: bool) {
    let input = repeated(pattern, LEN);
    for (sets, shape) in LAYOUTS {
        for activation in ACTIVATIONS {
            let passes = ops::norm(sets, shape, activation, ops::BOTH);
            let got = Results::of(&passes, &input, run);
            let want = Results::of(&passes, &input, reference);
            for ((name, got), (_, want)) in got.all().into_iter().zip(want.all()) {
                let largest = want.iter().fold(0.0, |largest: f64, value| largest.max(value.abs()));
                for (got, want) in got.iter().zip(want) {
                    assert!(
                        (got - want).abs() <= 1e-5 * largest || (allows_nan && got.is_nan()),
                        "{name} of {pattern:?}, {shape:?} by {sets:?}, {activation:?}: {got:e} for {want:e}"
                    );
                }
            }
        }
    }
}

#[test]
fn values_whose_squares_overflow_give_the_right_answer_or_nan() {
    for scale in [3e18, 2e19, 1e20, 1e30, f32::MAX] {
        check(&[scale, -scale, 0.7 * scale], true);
        check(&[scale, 0.5 * scale, 0.9 * scale], true);
    }
}

#[test]
fn one_no_data_value_gives_the_right_answer_or_nan() {
    let mut input = [1.0, 0.5, -0.25].repeat(LEN);
    input[7] = f32::MIN;
    let passes = ops::norm(Sets::Channels, &[104, 4], Activation::Relu, ops::BOTH);
    let input = repeated(&input, LEN);
    let got = Results::of(&passes, &input, run).output;
    let want = Results::of(&passes, &input, reference).output;
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        let shares_its_channel = at % CHANNELS == 7 % CHANNELS;
        assert!((got - want).abs() <= 1e-5 || (shares_its_channel && got.is_nan()), "{at}: {got}");
    }
}

#[test]
fn large_values_whose_squares_fit_give_the_right_answer() {
    check(&[1e17, -1e17, 7e16], false);
}

#[test]
fn equal_values_have_exactly_their_mean() {
    for value in [0.1, 1e9, 1e20] {
        let input = repeated(&[value], LEN);
        for (sets, shape) in LAYOUTS {
            let passes = ops::norm(sets, shape, Activation::Identity, ops::BOTH);
            let output = Results::of(&passes, &input, run).output;
            assert_eq!(output, [0.25; LEN], "beta alone, for {value} in {shape:?}");
        }
    }
}

#[test]
fn a_running_variance_that_overflowed_gives_nan() {
    let passes = ops::norm(Sets::Fixed, &[2, 1], Activation::Relu, ops::BOTH);
    let moments = vec![0.0, f64::INFINITY];
    let output = run(&passes[1], &[vec![1e20, -1e20], vec![1.0], vec![0.0], moments]).remove(0);
    assert!(output.iter().all(|value| value.is_nan()), "{output:?}");
}
