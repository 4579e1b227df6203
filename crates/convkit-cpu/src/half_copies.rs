//! Converts whole tensors between f32 and the half types, on all threads.

use bytemuck::Pod;

use crate::context::Context;
use crate::half_types::HalfType;
use crate::output::OrderedOutput;
use crate::parallel::Workers;
use crate::parts::parts;

/// Values that are converted at once, on the stack.
const PIECE: usize = 2048;
const TASK: usize = 16 * PIECE;

impl HalfType {
    /// The values of these `bits`.
    pub fn widened(self, bits: &[u16]) -> Vec<f32> {
        converted(bits, |bits, wide| self.widen(bits, wide))
    }

    /// The bits of the nearest values.
    pub fn narrowed(self, values: &[f32]) -> Vec<u16> {
        converted(values, |values, bits| self.narrow(values, bits))
    }
}

fn converted<A: Sync, B: Pod + Send>(
    values: &[A],
    convert: impl Fn(&[A], &mut [B]) + Sync,
) -> Vec<B> {
    let context = Context::current();
    let output = OrderedOutput::new(&context, values.len());
    let tasks = parts(0..values.len(), TASK).map(|task| (&values[task.clone()], output.next(task)));
    Workers::for_moving(&context, values.len()).for_each(tasks, |(values, mut stretch)| {
        let mut staged = [B::zeroed(); PIECE];
        for piece in values.chunks(PIECE) {
            let staged = &mut staged[..piece.len()];
            convert(piece, staged);
            stretch.copy(staged);
        }
    });
    output.finish()
}

#[cfg(test)]
mod tests {
    use bytemuck::cast_slice;
    use half::{bf16, f16};

    use super::*;
    use crate::simd::{Isa, Simd, with_simd};

    /// Each value of bf16 and those around its ties, and the same for the normal values of f16.
    fn values_around_ties() -> Vec<f32> {
        let lows = [0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff];
        (0..=0xffff).flat_map(|high| lows.map(|low| f32::from_bits(high << 16 | low))).collect()
    }

    /// The library's bits for `value`, and their value.
    fn expected(half: HalfType, value: f32) -> (u16, f32) {
        match half {
            HalfType::F16 => (f16::from_f32(value).to_bits(), f16::from_f32(value).to_f32()),
            HalfType::Bf16 => (bf16::from_f32(value).to_bits(), bf16::from_f32(value).to_f32()),
        }
    }

    fn assert_converted(half: HalfType, values: &[f32], bits: &[u16], wide: &[f32]) {
        for (index, &value) in values.iter().enumerate() {
            let (nearest, its_value) = expected(half, value);
            assert_eq!((bits[index], wide[index].to_bits()), (nearest, its_value.to_bits()));
        }
    }

    fn check_vectors<S: Simd<Elem = f32>>(simd: S, half: HalfType, values: &[f32]) {
        for values in values.chunks(S::LANES) {
            let bits = simd.narrow(half, simd.load(values));
            assert_converted(half, values, &bits, cast_slice(&[simd.widen(half, &bits)]));
        }
    }

    #[test]
    fn whole_tensors_and_vectors_round_as_the_library_does() {
        let values = values_around_ties();
        for half in [HalfType::F16, HalfType::Bf16] {
            let bits = half.narrowed(&values);
            assert_converted(half, &values, &bits, &half.widened(&bits));
            for isa in Isa::available() {
                with_simd!(isa, f32, |simd| check_vectors(simd, half, &values));
            }
        }
    }
}
