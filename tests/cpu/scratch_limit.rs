//! Plans keep to the scratch that `docs/limits.md` promises, on shapes that are too large to run.

use convkit_cpu::{Context, Element, Isa, Plan};
use convkit_geometry::Op;
use convkit_geometry::conv::{Conv, ConvWeightGrad, Pass};
use convkit_geometry::norm::{Moments, Norm, NormByOwnMoments, NormGrad};
use convkit_geometry::row::{Row, RowGrad, RowRequest};
use convkit_geometry::sparse::{SparseMaxGrad, SparseWeightGrad};
use convkit_reference::ops::{self, BOTH};
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, setting};

const MIB: usize = 1 << 20;

fn limit(threads: usize) -> usize {
    64 * MIB + threads.saturating_sub(16) * 4 * MIB
}

/// The extra memory that `docs/limits.md` lists for `op`, in a type of `element` bytes.
fn exception(op: &Op, element: usize) -> usize {
    match op {
        Op::SparseMaxGrad(SparseMaxGrad { geometry }) => {
            4 * geometry.map.output_rows() * geometry.channels
        }
        Op::SparseWeightGrad(SparseWeightGrad { geometry }) => {
            2 * geometry.inputs * geometry.outputs * element
        }
        Op::Moments(Moments { geometry })
        | Op::Norm(Norm { geometry, .. })
        | Op::NormByOwnMoments(NormByOwnMoments { norm: Norm { geometry, .. } })
        | Op::NormGrad(NormGrad { geometry, .. }) => {
            let [batch, channels, positions] = geometry.layout();
            let of_input = batch * channels * positions * element / 20;
            of_input + 48 * batch * channels + 1024 * channels.saturating_sub(16_384)
        }
        Op::Resample(resample) => {
            let lines = resample.geometry.lines();
            72 * lines.iter().map(|line| line.input.max(line.output)).sum::<usize>()
        }
        Op::ConvWeightGrad(ConvWeightGrad { geometry }) if geometry.winograd().is_some() => {
            (110 * 1024 * geometry.group_inputs()).saturating_sub(40 * MIB)
        }
        Op::Conv(conv @ Conv { geometry, .. }) if geometry.winograd().is_some() => {
            let sources = match conv.pass() {
                Pass::Forward => geometry.group_inputs(),
                _ => geometry.group_outputs(),
            };
            2048 * sources.saturating_sub(16_384)
        }
        Op::Conv(Conv { geometry, .. }) | Op::ConvWeightGrad(ConvWeightGrad { geometry }) => {
            2048 * geometry.taps().saturating_sub(16_384)
        }
        Op::Row(Row { geometry, .. }) | Op::RowGrad(RowGrad { geometry, .. }) => {
            2048 * geometry.time().kernel.saturating_sub(16_384)
        }
        _ => 0,
    }
}

fn check<T: Element>(op: &Op, context: &Context) {
    let plan = Plan::<T>::new(op, context).unwrap();
    let allowed = limit(context.threads) + exception(op, size_of::<T>());
    assert!(
        plan.scratch_bytes() <= allowed,
        "{:?} on {} threads holds {} MiB for {op}",
        plan.summary(),
        context.threads,
        plan.scratch_bytes() / MIB
    );
}

fn huge_shapes_stay_within_the_scratch_limit(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    let isas: Vec<_> = Isa::available().collect();
    for _ in 0..setting("CONVKIT_GEOMETRIES", 3000) {
        let isa = isas[rng.usize(..isas.len())];
        let threads = [1, 2, 16, 17, 192][rng.usize(..5)];
        let context = Context { isa, threads, ..Context::current() };
        for op in family.huge(&mut rng) {
            check::<f32>(&op, &context);
            check::<f64>(&op, &context);
        }
    }
}

convkit_reference::for_every_family!(huge_shapes_stay_within_the_scratch_limit);

#[test]
fn the_longest_kernels_and_the_widest_layers_need_only_their_exceptions() {
    let mut all = Vec::new();
    for taps in [1 << 14, 1 << 20] {
        for dilation in [1, 100] {
            let line = Shape::new(1, [20, 20], [1, 1, 1 << 28], [1, 1, taps]);
            all.extend(ops::conv(Shape { dilation: [1, 1, dilation], ..line }.geometry()));
            for channels_first in [false, true] {
                let request = RowRequest { dilation, ..ops::causal(taps, channels_first) };
                all.extend(ops::row(ops::row_geometry(request, [1, 20, 1 << 28], taps), BOTH));
            }
        }
        let side = taps.isqrt();
        all.extend(ops::conv(Shape::new(1, [20, 20], [1, 4000, 4000], [1, side, side]).geometry()));
    }
    for channels in [1 << 14, 1 << 20] {
        let wide = Shape::new(1, [channels, 20], [20; 3], [3; 3]).geometry();
        all.extend(wide.algorithms().into_iter().flat_map(ops::conv));
    }
    for op in &all {
        for isa in Isa::available() {
            check::<f64>(op, &Context { isa, threads: 16, ..Context::current() });
        }
    }
}
