//! The gradients of gamma and beta, from what the tasks of a backward pass have summed.

use convkit_geometry::operator::Wanted;

use crate::float::Float;

/// What one part of one channel adds to the gradients of gamma and of beta.
pub(super) type Share = [f64; 2];

/// Of gamma and beta, if they are wanted. The `shares` go through the `channels` again and again.
pub(super) fn parameter_grads<T: Float>(
    wanted: Wanted,
    shares: &[Share],
    channels: usize,
) -> [Option<Vec<T>>; 2] {
    let total = |channel: usize, parameter: usize| {
        T::from_f64(shares[channel..].iter().step_by(channels).map(|share| share[parameter]).sum())
    };
    let totals = |parameter| (0..channels).map(|channel| total(channel, parameter)).collect();
    [0, 1].map(|parameter| wanted.parameters.then(|| totals(parameter)))
}
