//! A plan allocates no more than it states. This counts allocations, so it is a program of its own.

use convkit_cpu::{Context, Effect, Plan};
use convkit_geometry::Op;
use convkit_geometry::operator::Spec;
use convkit_reference::operands::{for_timing, slices};
use convkit_reference::{Family, Rng};
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// What a statement leaves out: tables of offsets, and lists of tasks.
const TABLE_BYTES_PER_THREAD: usize = 256 << 10;

fn check(op: &Op, rng: &mut Rng) {
    let context = Context::current();
    let inputs = for_timing(op, rng);
    let plan = Plan::new(op, &context).unwrap();
    let packed = plan.pack(slices(&inputs));
    // A kernel map builds its tables on first use.
    packed.run(slices(&inputs));

    let before = ALLOCATOR.current_usage();
    ALLOCATOR.reset_peak_usage();
    packed.run(slices(&inputs));
    let outputs = size_of::<f32>() * op.outputs().values().map(Spec::len).sum::<usize>();
    let held = ALLOCATOR.peak_usage() - before - outputs;
    let stated = plan.scratch_bytes();
    assert!(
        held <= stated + context.threads * TABLE_BYTES_PER_THREAD,
        "{:?} states {stated} bytes, but held {held} for {op}",
        plan.summary()
    );
}

#[test]
fn plans_hold_no_more_than_they_state() {
    Effect::AllocatorHint.turn_off();
    Effect::ScratchPool.turn_off();
    let mut rng = Rng::with_seed(1);
    for family in Family::ALL {
        for op in family.large_ops(&mut rng).concat().into_iter().chain(family.long_sum_ops()) {
            check(&op, &mut rng);
        }
    }
}
