//! Every instruction set that this machine has, against the f64 reference.
//!
//! `CONVKIT_GEOMETRIES` sets how many random geometries of each family are tried, and `CONVKIT_SEED`
//! which ones.

use convkit_cpu::{Element, Isa};
use convkit_geometry::conv::Pass;
use convkit_geometry::norm::Sets;
use convkit_geometry::{Activation, Op, Wanted};
use convkit_reference::ops::{self, Family};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, relative_error, setting};

fn run<T: Element>(isa: Isa, sample: &Sample) -> Vec<Vec<f64>> {
    let convert = |values: &Vec<f64>| values.iter().map(|&value| T::from_f64(value)).collect();
    let operands: Vec<Vec<T>> = sample.operands.iter().map(convert).collect();
    let results = T::run(isa, &sample.op, &operands.iter().map(Vec::as_slice).collect::<Vec<_>>());
    results.into_iter().map(|result| result.into_iter().map(Into::into).collect()).collect()
}

fn check_f32(sample: &Sample) {
    for isa in Isa::available() {
        let path = format!("{isa:?} in f32");
        sample.assert_results(&run::<f32>(isa, sample), sample.f32_tolerance(), &path);
    }
}

fn check(sample: &Sample) {
    check_f32(sample);
    for isa in Isa::available() {
        sample.assert_results(&run::<f64>(isa, sample), 1e-11, &format!("{isa:?} in f64"));
    }
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", 400) {
        for op in family.random(&mut rng) {
            check(&Sample::new(&mut rng, op));
        }
    }
}

fn check_on_any_threads(samples: impl Iterator<Item = Sample>, check: fn(&Sample)) {
    let pools = [1, 2, 7]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for sample in samples {
        check(&sample);
        let bits = || -> Vec<u64> {
            run::<f32>(Isa::best(), &sample).concat().into_iter().map(f64::to_bits).collect()
        };
        let [one, two, seven] = pools.each_ref().map(|pool| pool.install(bits));
        assert!(one == two && one == seven, "{:?}", sample.op);
    }
}

fn large_geometries_match_it_with_the_same_bits_on_any_threads(family: Family) {
    check_on_any_threads(family.large(&mut Rng::with_seed(2)), check);
}

/// In f32: over so many terms, the reference's own running sums are no judge of f64.
fn long_sums_are_as_accurate_as_short_ones(family: Family) {
    check_on_any_threads(family.long_sums(&mut Rng::with_seed(3)), check_f32);
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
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
        let sample = Sample::new(&mut rng, op);
        sample.assert_results(&run::<f64>(Isa::best(), &sample), 1e-11, "f64");
    }
}

#[test]
fn channel_sums_stay_accurate_over_millions_of_values() {
    let values: Vec<f32> = (0..2 * 2 * 3_000_001).map(|i| [0.1, -0.3][i / 3_000_001 % 2]).collect();
    let sums = f32::run(Isa::best(), &Op::ChannelSum([2, 2, 3_000_001]), &[&values]).remove(0);
    let sums: Vec<f64> = sums.into_iter().map(f64::from).collect();
    assert!(relative_error(&sums, &[600_000.2, -1_800_000.6]) < 1e-6, "{sums:?}");
}

#[test]
fn a_small_variance_survives_a_large_mean() {
    let values: Vec<f32> = (0..100_000).map(|i| 10_000.0 + [0.125, -0.125][i / 2 % 2]).collect();
    for shape in [&[1, 2, 50_000][..], &[50_000, 2]] {
        let wanted = Wanted { input: true, parameters: true };
        let moments = &ops::norm(Sets::Channels, shape, Activation::Identity, wanted)[0];
        let moments = f32::run(Isa::best(), moments, &[&values]).remove(0);
        assert_eq!(moments[..2], [10_000.0; 2]);
        assert!(
            moments[2..].iter().all(|variance| (variance * 64.0 - 1.0).abs() < 1e-5),
            "{moments:?}"
        );
    }
}

#[test]
#[should_panic(expected = "operands of")]
fn a_short_operand_is_refused() {
    let geometry = Shape::new(1, [1, 1], [2; 3], [1; 3]).geometry();
    f32::run(Isa::best(), &Op::Conv(geometry, Pass::Forward), &[&[0.0; 7], &[0.0]]);
}
