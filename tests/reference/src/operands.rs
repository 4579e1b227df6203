//! Between the reference's f64 values and the operands of a kernel.

use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named, Operand, Operands};
use fastrand::Rng;

/// Operands that own their values.
pub type Owned<T> = Operands<Vec<T>, Vec<i32>>;

/// The `inputs` of `op`, with each float passed through `convert`.
pub fn narrow<T>(op: &Op, inputs: &Named<Vec<f64>>, convert: fn(f64) -> T) -> Owned<T> {
    op.inputs().map(|name, spec| {
        let values = inputs[name].iter().copied();
        match spec.kind {
            Kind::Element | Kind::Wide => Operand::Float(values.map(convert).collect()),
            Kind::Index => Operand::Index(values.map(|index| index as i32).collect()),
        }
    })
}

/// The inverse of [`narrow`].
pub fn widen<T: Into<f64>>(operands: Owned<T>) -> Named<Vec<f64>> {
    fn all(values: Vec<impl Into<f64>>) -> Vec<f64> {
        values.into_iter().map(Into::into).collect()
    }
    operands.map(|_, operand| operand.map(all, all).into_inner())
}

/// Borrows each operand.
pub fn slices<T>(operands: &Owned<T>) -> Operands<&[T], &[i32]> {
    operands.as_ref().map(|_, operand| operand.as_ref().map(Vec::as_slice, Vec::as_slice))
}

/// Inputs to time `op` on: floats in `[0, 1)`, and indices of 0 or 1.
pub fn for_timing(op: &Op, rng: &mut Rng) -> Owned<f32> {
    op.inputs().map(|_, spec| match spec.kind {
        Kind::Element | Kind::Wide => Operand::Float((0..spec.len()).map(|_| rng.f32()).collect()),
        Kind::Index => Operand::Index((0..spec.len()).map(|_| rng.i32(0..2)).collect()),
    })
}
