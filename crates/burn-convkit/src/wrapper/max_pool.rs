//! Max pools, whose indices count through a plane as Burn's do.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{Element, IntDType, TensorData, TensorMetadata};
use convkit_cpu::{Context, Stored, add_at_positions, positions_of_taps};
use convkit_geometry::SlidingWindows;
use convkit_geometry::operator::{Input, Operator};
use convkit_geometry::pool::{MaxPool, Pooled};

use super::inner::Inner;
use super::layout::{computed_in, dense};
use super::operators::run;
use super::sums::is_finite;
use super::windows::Pool;
use crate::backend::cpu::timed;
use crate::backend::host::{HostTensor, adopt_floats, cast};

pub(super) fn forward<B: Inner>(x: &FloatTensor<B>, pool: Pool) -> Option<FloatTensor<B>> {
    Some(pooled::<B>(x, pool.geometry(&x.shape())?, false)?.output)
}

pub(super) fn with_indices<B: Inner>(
    x: &FloatTensor<B>,
    pool: Pool,
) -> Option<(FloatTensor<B>, IntTensor<B>)> {
    let geometry = pool.geometry(&x.shape()).filter(|geometry| geometry.planes() > 0)?;
    let Pooled { output, indices } = pooled::<B>(x, geometry, true)?;
    let positions = positions_of_taps(&Context::current(), &geometry, &indices?.values());
    let indices = HostTensor::adopt(TensorData::new(positions, output.shape()));
    Some((output, B::int_cast(indices, B::pool_index_dtype())))
}

pub(super) fn backward<B: Inner>(
    x: &FloatTensor<B>,
    grad: &FloatTensor<B>,
    indices: &IntTensor<B>,
    pool: Pool,
) -> Option<FloatTensor<B>> {
    let geometry = pool.geometry(&x.shape()).filter(|geometry| geometry.planes() > 0)?;
    let pooled = MaxPool { geometry, keeps_indices: false }.outputs().output.shape;
    if grad.shape()[..] != pooled || indices.shape()[..] != pooled || grad.dtype() != x.dtype() {
        return None;
    }
    let positions = B::int_cast(indices.clone(), IntDType::I64);
    computed_in!(x.dtype(), |T| {
        let grad = cast::<B>(dense(grad), T::dtype());
        let sums = timed("AddAtPositions", || {
            add_at_positions::<T>(
                &Context::current(),
                &geometry,
                &grad.values(),
                &positions.values(),
            )
        });
        Some(cast::<B>(adopt_floats(Stored::Full(sums), &x.shape()), x.dtype()))
    })
}

/// Our kernel lets a NaN win, and gives a window of negative infinities its first tap. Each of Burn's
/// backends has rules of its own for those, so a result that is not finite is left to it.
fn pooled<B: Inner>(
    input: &FloatTensor<B>,
    geometry: SlidingWindows,
    keeps_indices: bool,
) -> Option<Pooled<FloatTensor<B>, IntTensor<B>>> {
    let pooled = run::<B, _>(MaxPool { geometry, keeps_indices }, Input { input })?;
    is_finite(&pooled.output).then_some(pooled)
}
