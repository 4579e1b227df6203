//! Converts between f32 and the half types, on all threads.

use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::context::Context;
use crate::output::OrderedOutput;
use crate::parallel::Workers;
use crate::parts::parts;

/// Values that are converted at once, on the stack.
const PIECE: usize = 2048;
const TASK: usize = 16 * PIECE;

/// `f16` or `bf16`.
pub trait Half: Pod + Send + Sync {
    /// Fills `wide`, which is as long as `values`.
    fn widen(values: &[Self], wide: &mut [f32]);
    /// Fills `narrow` with the nearest values, and with the even one on a tie.
    fn narrow(values: &[f32], narrow: &mut [Self]);
}

impl Half for f16 {
    fn widen(values: &[Self], wide: &mut [f32]) {
        values.convert_to_f32_slice(wide);
    }

    fn narrow(values: &[f32], narrow: &mut [Self]) {
        narrow.convert_from_f32_slice(values);
    }
}

/// The library's own loops for this type branch, and so are not vectorised.
impl Half for bf16 {
    fn widen(values: &[Self], wide: &mut [f32]) {
        for (wide, value) in wide.iter_mut().zip(values) {
            *wide = f32::from_bits(u32::from(value.to_bits()) << 16);
        }
    }

    fn narrow(values: &[f32], narrow: &mut [Self]) {
        const QUIET: u32 = 0x40 << 16;
        for (narrow, value) in narrow.iter_mut().zip(values) {
            let bits = value.to_bits();
            let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
            let bits = if value.is_nan() { bits | QUIET } else { rounded };
            *narrow = Self::from_bits((bits as i32 >> 16) as u16);
        }
    }
}

/// The `values` as f32.
pub fn widened<H: Half>(values: &[H]) -> Vec<f32> {
    converted(values, H::widen)
}

/// The nearest half values.
pub fn narrowed<H: Half>(values: &[f32]) -> Vec<H> {
    converted(values, H::narrow)
}

fn converted<A: Sync, B: Pod + Send>(values: &[A], convert: fn(&[A], &mut [B])) -> Vec<B> {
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

#[test]
fn bf16_rounds_as_the_library_does() {
    let around_ties = |high: u32| {
        [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff].map(|low| f32::from_bits(high << 16 | low))
    };
    let values: Vec<_> = (0..=0xffff).flat_map(around_ties).collect();
    let narrow = narrowed::<bf16>(&values);
    for ((&value, narrow), wide) in values.iter().zip(&narrow).zip(widened(&narrow)) {
        assert_eq!(narrow.to_bits(), bf16::from_f32(value).to_bits());
        assert_eq!(wide.to_bits(), narrow.to_f32().to_bits());
    }
}
