//! Every instruction set that this machine has, against the f64 reference.

use convkit_cpu::{Element, Isa};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::conv::{Sample, f32_tolerance};
use convkit_reference::shapes::{Shape, multi_block_shapes};
use convkit_reference::{Rng, relative_error};

fn run<T: Element + Into<f64>>(
    isa: Isa,
    geometry: &ConvGeometry,
    pass: Pass,
    sample: &Sample,
) -> Vec<f64> {
    let convert =
        |values: &Vec<f64>| values.iter().map(|&value| T::from_f64(value)).collect::<Vec<T>>();
    let ([a, b], bias) =
        (sample.operands.each_ref().map(convert), sample.bias.as_ref().map(convert));
    T::conv(isa, geometry, pass, [&a, &b], bias.as_deref()).into_iter().map(Into::into).collect()
}

fn check(rng: &mut Rng, shape: Shape) {
    let geometry = shape.geometry();
    for pass in Pass::ALL {
        let sample = Sample::new(rng, &geometry, pass);
        for (isa, geometry) in Isa::available()
            .flat_map(|isa| geometry.algorithms().into_iter().map(move |g| (isa, g)))
        {
            let single =
                relative_error(&run::<f32>(isa, &geometry, pass, &sample), &sample.expected);
            let double =
                relative_error(&run::<f64>(isa, &geometry, pass, &sample), &sample.expected);
            assert!(
                single <= f32_tolerance(&geometry) && double <= 1e-11,
                "{pass:?} {isa:?} {geometry:?}: {single:e}, {double:e}"
            );
        }
    }
}

#[test]
fn random_geometries_match_the_reference() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..400 {
        let shape = Shape::random(&mut rng);
        check(&mut rng, shape);
    }
}

#[test]
fn random_winograd_geometries_match_the_reference() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..120 {
        let shape = Shape::random_winograd(&mut rng);
        check(&mut rng, shape);
    }
}

/// Too many transformed weights to share, so that the image is shared, and in several rounds.
#[test]
fn layers_of_very_many_channels_match_the_reference() {
    let mut rng = Rng::with_seed(5);
    let geometry =
        Shape::new(150, [170, 150], [1, 2, 2], [3; 3]).geometry().with_winograd([4; 3]).unwrap();
    for pass in Pass::ALL {
        let sample = Sample::new(&mut rng, &geometry, pass);
        let error =
            relative_error(&run::<f64>(Isa::best(), &geometry, pass, &sample), &sample.expected);
        assert!(error <= 1e-11, "{pass:?}: {error:e}");
    }
}

#[test]
fn shapes_of_many_blocks_match_the_reference() {
    let mut rng = Rng::with_seed(2);
    multi_block_shapes().into_iter().for_each(|shape| check(&mut rng, shape));
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let mut rng = Rng::with_seed(3);
    let pools = [1, 2, 7]
        .map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for shape in multi_block_shapes() {
        let geometry = shape.geometry();
        for pass in Pass::ALL {
            let sample = Sample::new(&mut rng, &geometry, pass);
            for geometry in geometry.algorithms() {
                let [one, two, seven] = pools
                    .each_ref()
                    .map(|pool| pool.install(|| run::<f32>(Isa::best(), &geometry, pass, &sample)));
                assert!(one == two && one == seven, "{pass:?} {geometry:?}");
            }
        }
    }
}

#[test]
fn channel_sums_stay_accurate_over_millions_of_values() {
    let values: Vec<f32> = (0..2 * 2 * 3_000_001).map(|i| [0.1, -0.3][i / 3_000_001 % 2]).collect();
    let sums: Vec<f64> =
        f32::channel_sum(&values, [2, 2, 3_000_001]).into_iter().map(f64::from).collect();
    assert!(relative_error(&sums, &[600_000.2, -1_800_000.6]) < 1e-6, "{sums:?}");
}

#[test]
#[should_panic(expected = "operands of")]
fn a_short_operand_is_refused() {
    let geometry = Shape::new(1, [1, 1], [2; 3], [1; 3]).geometry();
    f32::conv(Isa::best(), &geometry, Pass::Forward, [&[0.0; 7], &[0.0]], None);
}
