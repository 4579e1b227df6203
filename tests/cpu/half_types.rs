//! Convolutions and activations read and write half types by themselves, with the bits that whole copies in f32 would give.

use std::collections::BTreeSet;

use convkit_cpu::tuning::Tuning;
use convkit_cpu::{Context, HalfType, Isa, Plan, Stored, reads_half_types};
use convkit_geometry::Op;
use convkit_reference::operands::{narrow, slices};
use convkit_reference::{Family, Rng, Sample};

use crate::support::{TINY_BLOCKS, audited};

const KERNELS: [&str; 12] = [
    "ChannelLanes",
    "Depthwise",
    "DepthwiseLanes",
    "Elementwise",
    "Gemm",
    "Planes",
    "PositionLanes",
    "Rows",
    "TimeLanes",
    "Winograd",
    "WinogradSharedImage",
    "WinogradSharedWeights",
];

fn check(plan: &Plan<f32>, Sample { op, inputs, .. }: &Sample, half: HalfType) {
    let inputs =
        narrow(op, inputs, |value| value as f32).map_floats(|values| half.narrowed(&values));
    let wide = inputs.clone().map_floats(|bits| half.widened(&bits));
    let stored = inputs.map(|name, input| {
        let store = |bits: Vec<u16>| match reads_half_types(op, name) {
            true => Stored::Half(half, bits),
            false => Stored::Full(half.widened(&bits)),
        };
        input.map(store, |indices| indices)
    });
    let values = stored.as_ref().map(|_, input| {
        input
            .as_ref()
            .map(|floats| floats.as_ref().map(Vec::as_slice, Vec::as_slice), Vec::as_slice)
    });

    let expected = plan.run(slices(&wide)).map(|name, output| {
        let is_narrowed = !matches!(op, Op::ConvWeightGrad(_) | Op::ChannelSum(_))
            && !["weight", "bias"].contains(&name);
        let store = |values: Vec<f32>| match is_narrowed {
            true => Stored::Half(half, half.narrowed(&values)),
            false => Stored::Full(values),
        };
        output.map(store, |indices| indices)
    });
    let outputs = plan.pack(values.clone()).run_stored(values);
    assert!(outputs == expected, "{op} in {half:?}, by {:?}", plan.summary());
}

#[test]
fn each_such_kernel_converts_as_it_reads_and_stores() {
    let mut rng = Rng::with_seed(8);
    let mut ran = BTreeSet::new();
    let families = [
        Family::Conv,
        Family::Winograd,
        Family::Fused,
        Family::Row,
        Family::Activation,
        Family::Sparse,
    ];
    for (round, family) in families.iter().cycle().take(80 * families.len()).enumerate() {
        let half = [HalfType::F16, HalfType::Bf16][round / families.len() % 2];
        let tuning = [Tuning::DEFAULT, TINY_BLOCKS][round / families.len() / 2 % 2];
        for op in family.random(&mut rng).into_iter().filter(|op| reads_half_types(op, "grad")) {
            let sample = Sample::new(&mut rng, op);
            for (isa, kernel) in
                Isa::available().flat_map(|isa| KERNELS.map(|kernel| (isa, kernel)))
            {
                let context =
                    Context { kernel: Some(kernel), tuning, has_half_types: true, ..audited(isa) };
                if let Ok(plan) = Plan::new(&sample.op, &context) {
                    check(&plan, &sample, half);
                    ran.insert(kernel);
                }
            }
        }
    }
    assert_eq!(ran, KERNELS.into());
}
