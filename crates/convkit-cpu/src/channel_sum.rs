//! The gradient of a bias.

use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::operator::{Input, Output};

use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::parallel::Workers;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

/// Multiply-adds that take as long as a read from memory.
const MEMORY: f64 = 4.0;
/// Channels of a row that are widened at once.
const ROW_PART: usize = 128;
/// Running sums of a plane, which do not wait for each other.
const LANES: usize = 16;
/// The most values of a plane that are summed without halving them.
const LEAF: usize = 64 * LANES;

pub(crate) fn plan<S: Simd>(
    simd: S,
    operator: &ChannelSum,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let [outer, channels, positions] = operator.input.by_channel();
    let workers = Workers::for_work(context, MEMORY * operator.input.len() as f64);
    Plan { simd, outer, channels, positions, workers }.erased()
}

struct Plan<S> {
    simd: S,
    outer: usize,
    channels: usize,
    positions: usize,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = ChannelSum;

    fn name(&self) -> &'static str {
        if self.positions == 1 { "Rows" } else { "Planes" }
    }

    /// Rows are summed pairwise, with one row of sums for each level.
    fn scratch_bytes(&self) -> usize {
        let levels = if self.positions == 1 { self.outer.ilog2() as usize } else { 0 };
        levels * self.channels * size_of::<S::Elem>()
    }

    fn run(
        &self,
        Input { input }: Input<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> Output<Stored<S::Elem>> {
        let Self { outer, channels, positions, workers, .. } = *self;
        if positions == 1 {
            return Output { output: Stored::Full(self.column_sums(input, outer)) };
        }
        let mut sums = vec![S::Elem::ZERO; channels];
        workers.for_each(sums.iter_mut().enumerate(), |(channel, sum)| {
            let plane = |item| input.skip((item * channels + channel) * positions);
            let planes = (0..outer).map(|item| self.pairwise_sum(plane(item), positions).into());
            *sum = S::Elem::from_f64(planes.fold(0.0, |total, plane: f64| total + plane));
        });
        Output { output: Stored::Full(sums) }
    }
}

impl<S: Simd> Plan<S> {
    /// For the first `rows` of channels, as sparse features are. Pairwise too.
    fn column_sums(&self, values: Values<S::Elem>, rows: usize) -> Vec<S::Elem> {
        if rows > 128 {
            let mut sums = self.column_sums(values, rows / 2);
            add(
                &mut sums,
                &self.column_sums(values.skip(rows / 2 * self.channels), rows - rows / 2),
            );
            return sums;
        }
        let mut sums = vec![S::Elem::ZERO; self.channels];
        for row in 0..rows {
            for (part, sums) in sums.chunks_mut(ROW_PART).enumerate() {
                let values = values.skip(row * self.channels + part * ROW_PART);
                values.lend::<ROW_PART, _>(self.simd, sums.len(), |values| add(sums, values));
            }
        }
        sums
    }

    /// Of the first `len` values. Its rounding error grows with the logarithm of that.
    fn pairwise_sum(&self, values: Values<S::Elem>, len: usize) -> S::Elem {
        if len > LEAF {
            let left = (len / 2).next_multiple_of(LANES);
            return self.pairwise_sum(values, left)
                + self.pairwise_sum(values.skip(left), len - left);
        }
        values.lend::<LEAF, _>(self.simd, len, leaf_sum)
    }
}

fn add<T: Float>(sums: &mut [T], values: &[T]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value);
}

fn leaf_sum<T: Float>(values: &[T]) -> T {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut sums = [T::ZERO; LANES];
    for vector in vectors {
        sums = std::array::from_fn(|lane| sums[lane] + vector[lane]);
    }
    sums.iter().chain(rest).fold(T::ZERO, |sum, &value| sum + value)
}
