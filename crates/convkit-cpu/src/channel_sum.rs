//! The gradient of a bias.

use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::operator::{Input, Output};

use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::parallel::Workers;

/// Multiply-adds that take as long as a read from memory.
const MEMORY: f64 = 4.0;

pub(crate) fn plan<T: Float>(operator: &ChannelSum, context: &Context) -> AnyKernel<T> {
    let [outer, channels, positions] = operator.input.by_channel();
    let workers = Workers::for_work(context, MEMORY * operator.input.len() as f64);
    Plan { outer, channels, positions, workers }.erased()
}

struct Plan {
    outer: usize,
    channels: usize,
    positions: usize,
    workers: Workers,
}

impl<T: Float> Kernel<T> for Plan {
    type Operator = ChannelSum;

    fn name(&self) -> &'static str {
        if self.positions == 1 { "Rows" } else { "Planes" }
    }

    /// Rows are summed pairwise, with one row of sums for each level.
    fn scratch_bytes(&self) -> usize {
        let levels = if self.positions == 1 { self.outer.ilog2() as usize } else { 0 };
        levels * self.channels * size_of::<T>()
    }

    fn run(&self, Input { input }: Input<&[T]>, _: &[T]) -> Output<Vec<T>> {
        let Self { outer, channels, positions, workers } = *self;
        if positions == 1 {
            return Output { output: column_sums(input, channels) };
        }
        let mut sums = vec![T::ZERO; channels];
        workers.for_each(sums.iter_mut().enumerate(), |(channel, sum)| {
            let plane = |item| &input[(item * channels + channel) * positions..][..positions];
            let planes = (0..outer).map(|item| pairwise_sum(plane(item)).into());
            *sum = T::from_f64(planes.fold(0.0, |total, plane: f64| total + plane));
        });
        Output { output: sums }
    }
}

/// For rows of channels, as sparse features are. Pairwise too.
fn column_sums<T: Float>(values: &[T], channels: usize) -> Vec<T> {
    let add = |mut sums: Vec<T>, row: &[T]| {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value);
        sums
    };
    let rows = values.len() / channels;
    if rows <= 128 {
        return values.chunks(channels).fold(vec![T::ZERO; channels], add);
    }
    let (first, second) = values.split_at(rows / 2 * channels);
    add(column_sums(first, channels), &column_sums(second, channels))
}

/// Its rounding error grows with the logarithm of the length.
fn pairwise_sum<T: Float>(values: &[T]) -> T {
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
