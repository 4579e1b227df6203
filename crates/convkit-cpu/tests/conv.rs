//! Every instruction set that this machine has, against the f64 reference.

use convkit_cpu::{Element, Isa};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::conv::{Sample, Shape, multi_block_shapes};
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
        for isa in Isa::available() {
            let single =
                relative_error(&run::<f32>(isa, &geometry, pass, &sample), &sample.expected);
            let double =
                relative_error(&run::<f64>(isa, &geometry, pass, &sample), &sample.expected);
            assert!(
                single <= 1e-5 && double <= 1e-11,
                "{pass:?} {isa:?} {shape:?}: {single:e}, {double:e}"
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
            let [one, two, seven] = pools
                .each_ref()
                .map(|pool| pool.install(|| run::<f32>(Isa::best(), &geometry, pass, &sample)));
            assert!(one == two && one == seven, "{pass:?} {shape:?}");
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
