//! The gradient of a bias.

use crate::Element;
use crate::parallel::Workers;

pub(crate) fn run<T: Element>(values: &[T], [outer, channels, positions]: [usize; 3]) -> Vec<T> {
    if positions == 1 {
        return column_sums(values, channels);
    }
    let mut sums = vec![T::ZERO; channels];
    // A read from memory takes as long as several multiply-adds.
    Workers::for_work(4.0 * values.len() as f64).for_each(
        sums.iter_mut().enumerate(),
        |(channel, sum)| {
            let plane = |item| &values[(item * channels + channel) * positions..][..positions];
            let planes = (0..outer).map(|item| pairwise_sum(plane(item)).into());
            *sum = T::from_f64(planes.fold(0.0, |total, plane: f64| total + plane));
        },
    );
    sums
}

/// For rows of channels, as sparse features are. Pairwise too.
fn column_sums<T: Element>(values: &[T], channels: usize) -> Vec<T> {
    let add = |mut sums: Vec<T>, row: &[T]| {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value);
        sums
    };
    let rows = values.len() / channels.max(1);
    if rows <= 128 {
        return values.chunks(channels.max(1)).fold(vec![T::ZERO; channels], add);
    }
    let (first, second) = values.split_at(rows / 2 * channels);
    add(column_sums(first, channels), &column_sums(second, channels))
}

/// Its rounding error grows with the logarithm of the length.
fn pairwise_sum<T: Element>(values: &[T]) -> T {
    const LANES: usize = 16;
    if values.len() > 64 * LANES {
        let (left, right) = values.split_at((values.len() / 2).next_multiple_of(LANES));
        return pairwise_sum(left) + pairwise_sum(right);
    }
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut sums = [T::ZERO; LANES];
    for vector in vectors {
        sums = std::array::from_fn(|lane| sums[lane] + vector[lane]);
    }
    sums.iter().chain(rest).fold(T::ZERO, |sum, &value| sum + value)
}
