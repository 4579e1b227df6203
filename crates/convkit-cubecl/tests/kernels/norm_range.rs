//! Norms of huge values give the right answer or NaN, never a wrong number.

use convkit_geometry::norm::{NormByOwnMoments, Sets};
use convkit_geometry::{Activation, Op};
use convkit_reference::{Rng, compute, ops, relative_error};

use crate::device::{Values, bits, repeated, run};

const ACTIVATIONS: [Activation; 4] =
    [Activation::Identity, Activation::Relu, Activation::LeakyRelu(0.25), Activation::Silu];
const LAYOUTS: [(Sets, &[usize]); 4] = [
    (Sets::Groups(2), &[2, 4, 52]),
    (Sets::Channels, &[2, 4, 52]),
    (Sets::Channels, &[104, 4]),
    (Sets::Positions, &[2, 4, 52]),
];
const LEN: usize = 416;
const CHANNELS: usize = 4;

/// Runs the `passes` as a layer does: the backward pass takes the moments of the forward pass.
///
/// Gives every output by its name, which for a gradient is that of the input.
fn outputs_of(passes: &[Op], input: &[f64], compute: fn(&Op, &Values) -> Values) -> Values {
    let [_, Op::Norm(norm), backward] = passes else { panic!("three passes") };
    let forward = NormByOwnMoments { norm: norm.clone() }.into();
    let given = [
        ("input", input.to_vec()),
        ("gamma", repeated(&[1.5], CHANNELS)),
        ("beta", repeated(&[0.25], CHANNELS)),
        ("grad", repeated(&[0.5, -1.0, 2.0, 0.25, 1.0], LEN)),
    ];
    let outputs = compute(&forward, &given.clone().into_iter().collect());
    let inputs = given.into_iter().chain(outputs.clone()).collect();
    outputs.into_iter().chain(compute(backward, &inputs)).collect()
}

/// Compares every layout and activation with the reference, on an input that repeats `pattern`.
fn check(pattern: &[f32], allows_nan: bool) {
    let input = repeated(pattern, LEN);
    for (sets, shape) in LAYOUTS {
        for activation in ACTIVATIONS {
            let passes = ops::norm(sets, shape, activation, ops::BOTH);
            let got = outputs_of(&passes, &input, run);
            let want = outputs_of(&passes, &input, compute);
            let beta_grads = &want["beta"];
            for (name, want) in want.iter() {
                // The terms of gamma's gradient nearly cancel here. Beta's shows how large they are.
                let sizes = want.iter().chain(beta_grads.iter().filter(|_| name == "gamma"));
                let largest = sizes.fold(0.0, |largest: f64, value| largest.max(value.abs()));
                for (got, want) in got[name].iter().zip(want) {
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
#[ignore = "needs a GPU adapter"]
fn values_whose_squares_overflow_give_the_right_answer_or_nan() {
    for scale in [3e18, 2e19, 1e20, 1e30, f32::MAX] {
        check(&[scale, -scale, 0.7 * scale], true);
        check(&[scale, 0.5 * scale, 0.9 * scale], true);
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn one_no_data_value_gives_the_right_answer_or_nan() {
    let mut input = [1.0, 0.5, -0.25].repeat(LEN);
    input[7] = f32::MIN;
    let passes = ops::norm(Sets::Channels, &[104, 4], Activation::Relu, ops::BOTH);
    let input = repeated(&input, LEN);
    let got = outputs_of(&passes, &input, run).take("output").unwrap();
    let want = outputs_of(&passes, &input, compute).take("output").unwrap();
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        let shares_its_channel = at % CHANNELS == 7 % CHANNELS;
        assert!((got - want).abs() <= 1e-5 || (shares_its_channel && got.is_nan()), "{at}: {got}");
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn large_values_whose_squares_fit_give_the_right_answer() {
    check(&[1e17, -1e17, 7e16], false);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn equal_values_have_exactly_their_mean() {
    for value in [0.1, 1e9, 1e20] {
        let input = repeated(&[value], LEN);
        for (sets, shape) in LAYOUTS {
            let passes = ops::norm(sets, shape, Activation::Identity, ops::BOTH);
            let output = outputs_of(&passes, &input, run).take("output").unwrap();
            assert_eq!(bits(&output), bits(&[0.25; LEN]), "beta alone, for {value} in {shape:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_running_variance_that_overflowed_gives_nan() {
    let passes = ops::norm(Sets::Fixed, &[2, 1], Activation::Relu, ops::BOTH);
    let inputs = [
        ("input", vec![1e20, -1e20]),
        ("gamma", vec![1.0]),
        ("beta", vec![0.0]),
        ("mean", vec![0.0]),
        ("variance", vec![f64::INFINITY]),
    ];
    let output = &run(&passes[1], &inputs.into_iter().collect())["output"];
    assert!(output.iter().all(|value| value.is_nan()), "{output:?}");
}

/// The errors of the means and of the variances, in sets of many shares and in short ones.
fn errors_of_moments(value_at: impl Fn(usize, f32) -> f32) -> Vec<f64> {
    let layouts: [(Sets, &[usize]); 4] = [
        (Sets::Groups(1), &[1, 4, 10_001]),
        (Sets::Channels, &[10_001, 4]),
        (Sets::Groups(1), &[3, 400]),
        (Sets::Positions, &[1, 400, 3]),
    ];
    let mut rng = Rng::with_seed(1);
    let mut errors = Vec::new();
    for (sets, shape) in layouts {
        let moments = &ops::norm(sets, shape, Activation::Identity, ops::BOTH)[0];
        let values = (0..shape.iter().product()).map(|at| f64::from(value_at(at, rng.f32())));
        let inputs = [("input", values.collect())].into_iter().collect();
        let (got, want) = (run(moments, &inputs), compute(moments, &inputs));
        errors.extend(want.iter().map(|(name, want)| relative_error(&got[name], want)));
    }
    errors
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_large_mean_costs_no_accuracy() {
    let errors = errors_of_moments(|_, noise| 1e5 + noise);
    assert!(errors.iter().all(|&error| error <= 1e-6), "{errors:?}");
}

/// The first value is the one that a single pass would most readily subtract from the others.
#[test]
#[ignore = "needs a GPU adapter"]
fn an_outlier_in_the_first_place_costs_no_accuracy() {
    for [first, others] in [[1e7, 0.0], [0.0, 1e5]] {
        let errors = errors_of_moments(|at, noise| if at == 0 { first } else { others + noise });
        assert!(errors.iter().all(|&error| error <= 1e-5), "{first} among {others}: {errors:?}");
    }
}
