//! Settings, random values, errors and times.

use std::time::{Duration, Instant};

use fastrand::Rng;

/// The number in an environment variable, or `default` if that is unset.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// Values in `[-1, 1)` that f32 holds exactly.
pub fn random_values(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| f64::from(2.0 * rng.f32() - 1.0)).collect()
}

/// `max|got - want| / max|want|`; infinite for a NaN or a wrong length.
pub fn relative_error(got: &[f64], want: &[f64]) -> f64 {
    let largest = |values: &mut dyn Iterator<Item = f64>| {
        values.fold(
            0.0,
            |largest: f64, value| {
                if value.is_nan() { f64::INFINITY } else { largest.max(value.abs()) }
            },
        )
    };
    let error = largest(&mut got.iter().zip(want).map(|(got, want)| got - want));
    match error {
        _ if got.len() != want.len() => f64::INFINITY,
        0.0 | f64::INFINITY => error,
        _ => error / largest(&mut want.iter().copied()),
    }
}

/// The median time of `call` in milliseconds, after two calls to warm up.
pub fn median_ms(budget: Duration, mut call: impl FnMut()) -> f64 {
    call();
    call();
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < 3 || start.elapsed() < budget {
        let call_start = Instant::now();
        call();
        times.push(call_start.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}

pub(crate) fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

#[test]
fn nan_and_wrong_lengths_never_pass() {
    assert_eq!(relative_error(&[1.0, 3.0], &[1.0, 4.0]), 0.25);
    assert_eq!(relative_error(&[f64::NAN, 4.0], &[1.0, 4.0]), f64::INFINITY);
    assert_eq!(relative_error(&[1.0], &[1.0, 4.0]), f64::INFINITY);
    assert_eq!(relative_error(&[1.0], &[0.0]), f64::INFINITY);
}
