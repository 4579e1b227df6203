//! Every family in f16: on matrix units where the adapter has them.

use convkit_reference::{Family, Rng, Sample, setting};
use cubecl::ir::FloatKind::F16;

use crate::device::{check_in, context_for};

fn random_geometries_match_the_reference_in_f16(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 6));
    let usual =
        if matches!(family, Family::Conv | Family::Winograd | Family::Fused) { 5 } else { 15 };
    for _ in 0..setting("CONVKIT_GEOMETRIES", usual) {
        for op in family.random(&mut rng) {
            check_in(&context_for(F16), &Sample::coarse(&mut rng, op));
        }
    }
}

convkit_reference::for_every_family!(
    #[ignore = "needs a GPU adapter"]
    random_geometries_match_the_reference_in_f16,
);
