//! Outputs against the f64 reference.

use convkit_cpu::{Context, Isa};
use convkit_geometry::Activation;
use convkit_geometry::norm::Sets;
use convkit_reference::ops::{self, BOTH};
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, Sample, relative_error, setting};

use crate::support::{TINY_BLOCKS, audited, bits, check, run};

fn check_f32(sample: &Sample) {
    Isa::available().for_each(|isa| check::<f32>(&audited(isa), sample));
}

fn check_both_types(sample: &Sample) {
    check_f32(sample);
    Isa::available().for_each(|isa| check::<f64>(&audited(isa), sample));
}

fn for_each_random_sample(family: Family, geometries: u64, visit: impl Fn(&Sample)) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", geometries) {
        for op in family.random(&mut rng) {
            visit(&Sample::new(&mut rng, op));
        }
    }
}

fn random_geometries_match_the_reference(family: Family) {
    for_each_random_sample(family, 400, check_both_types);
}

fn each_element_is_written_once_however_the_work_is_cut(family: Family) {
    for_each_random_sample(family, 150, |sample| {
        for isa in Isa::available() {
            check::<f32>(&Context { tuning: TINY_BLOCKS, threads: 3, ..audited(isa) }, sample);
        }
    });
}

fn check_on_any_threads(samples: impl Iterator<Item = Sample>, check: fn(&Sample)) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
    for sample in samples {
        check(&sample);
        let bits_on = |threads| {
            let context = Context { threads, ..audited(Isa::best()) };
            pool.install(|| bits(&run::<f32>(&context, &sample.op, &sample.inputs)))
        };
        let [one, two, seven] = [1, 2, 7].map(bits_on);
        assert!(one == two && one == seven, "{:?}", sample.op);
    }
}

fn large_geometries_match_it_with_the_same_bits_on_any_threads(family: Family) {
    check_on_any_threads(family.large(&mut Rng::with_seed(2)), check_both_types);
}

/// In f32: over so many terms, the reference's own running sums are no judge of f64.
fn long_sums_are_as_accurate_as_short_ones(family: Family) {
    check_on_any_threads(family.long_sums(&mut Rng::with_seed(3)), check_f32);
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
    each_element_is_written_once_however_the_work_is_cut,
    large_geometries_match_it_with_the_same_bits_on_any_threads,
    long_sums_are_as_accurate_as_short_ones
);

/// Too many transformed weights to share, so that the image is shared, and in several rounds.
#[test]
fn layers_of_very_many_channels_match_the_reference() {
    let mut rng = Rng::with_seed(5);
    let geometry =
        Shape::new(150, [170, 150], [1, 2, 2], [3; 3]).geometry().with_winograd([4; 3]).unwrap();
    for op in ops::conv(geometry) {
        check::<f64>(&audited(Isa::best()), &Sample::new(&mut rng, op));
    }
}

#[test]
fn channel_sums_stay_accurate_over_millions_of_values() {
    let values = (0..2 * 2 * 3_000_001).map(|i| [0.1, -0.3][i / 3_000_001 % 2]).collect();
    let inputs = [("input", values)].into_iter().collect();
    let sums = run::<f32>(&audited(Isa::best()), &ops::channel_sum([2, 2, 3_000_001]), &inputs);
    assert!(relative_error(&sums["output"], &[600_000.2, -1_800_000.6]) < 1e-6, "{sums:?}");
}

#[test]
fn a_small_variance_survives_a_large_mean() {
    let values = (0..100_000).map(|i| 10_000.0 + [0.125, -0.125][i / 2 % 2]).collect();
    let inputs = [("input", values)].into_iter().collect();
    for shape in [&[1, 2, 50_000][..], &[50_000, 2]] {
        let op = &ops::norm(Sets::Channels, shape, Activation::Identity, BOTH)[0];
        let moments = run::<f32>(&audited(Isa::best()), op, &inputs);
        assert_eq!(moments["mean"], [10_000.0; 2]);
        assert!(relative_error(&moments["variance"], &[1.0 / 64.0; 2]) < 1e-5, "{moments:?}");
    }
}
