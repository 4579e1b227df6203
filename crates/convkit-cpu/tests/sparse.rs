//! Every instruction set that this machine has, against plain loops over the pairs.

use convkit_cpu::{Element, Isa};
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::{Map, Pool, Scale};
use convkit_reference::{Rng, random_values, relative_error};

const ROWS: [usize; 2] = [9000, 5000];

fn random_pairs(rng: &mut Rng) -> Vec<Vec<(usize, usize)>> {
    [6000, 0, 1, 2500]
        .map(|len| (0..len).map(|_| (rng.usize(..ROWS[0]), rng.usize(..ROWS[1]))).collect())
        .into()
}

fn narrow(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

/// Runs on 1, 2 and 7 threads, each with a map of its own, which must all give the same bits.
fn assert_right(
    pairs: &[Vec<(usize, usize)>],
    expected: &[f64],
    run: impl Fn(Isa, &Map) -> Vec<f32> + Sync,
) {
    for isa in Isa::available() {
        let [one, two, seven] = [1, 2, 7].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| run(isa, &Map::from_pairs(ROWS[0], ROWS[1], pairs).unwrap()))
        });
        assert!(one == two && one == seven, "{isa:?}");
        let error = relative_error(&one.into_iter().map(f64::from).collect::<Vec<_>>(), expected);
        assert!(error <= 1e-5, "{isa:?}: {error:e}");
    }
}

#[test]
fn convolutions_match_plain_loops() {
    let mut rng = Rng::with_seed(1);
    let pairs = random_pairs(&mut rng);
    for channels @ [inputs, outputs] in [[1, 1], [3, 17], [50, 72]] {
        let lens = [ROWS[1] * outputs, ROWS[0] * inputs, pairs.len() * inputs * outputs];
        let (given, mut expected) =
            (lens.map(|len| random_values(&mut rng, len)), lens.map(|len| vec![0.0; len]));
        for (tap, &(input, output)) in pairs
            .iter()
            .enumerate()
            .flat_map(|(tap, pairs)| pairs.iter().map(move |pair| (tap, pair)))
        {
            for entry in 0..inputs * outputs {
                let at = [
                    output * outputs + entry % outputs,
                    input * inputs + entry / outputs,
                    tap * inputs * outputs + entry,
                ];
                for pass in 0..3 {
                    let [a, b] =
                        [1, 2].map(|other| given[(pass + other) % 3][at[(pass + other) % 3]]);
                    expected[pass][at[pass]] += a * b;
                }
            }
        }
        for (pass, expected) in Pass::ALL.into_iter().zip(&expected) {
            let [a, b] = pass.operands().map(|operand| narrow(&given[operand as usize]));
            assert_right(&pairs, expected, |isa, map| {
                f32::sparse_conv(isa, map, channels, pass, [&a, &b], None)
            });
        }
    }
}

#[test]
fn sums_match_plain_loops_at_every_register_tile() {
    let mut rng = Rng::with_seed(2);
    let pairs = random_pairs(&mut rng);
    for channels in [1, 7, 16, 61, 243] {
        let (features, mut expected) =
            (random_values(&mut rng, ROWS[0] * channels), vec![0.0; ROWS[1] * channels]);
        for (input, output) in pairs.iter().flatten() {
            (0..channels).for_each(|channel| {
                expected[output * channels + channel] += features[input * channels + channel]
            });
        }
        assert_right(&pairs, &expected, |isa, map| {
            f32::sparse_pool(isa, map, channels, Pool::Sum(Scale::None), &[&narrow(&features)])
        });
    }
}
