//! Hashes of the kernels' outputs. A change that should keep every bit must leave them as they are.

use std::collections::BTreeMap;

use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Named, Spec};
use fastrand::Rng;

use crate::family::Family;
use crate::ops::with_bias;
use crate::values::random_values;

/// Prints a hash for each operator of each family, over this many random `geometries` and perhaps
/// the `large` ones.
pub fn print(
    label: &str,
    geometries: usize,
    large: bool,
    run: impl Fn(&Op, &Named<Vec<f64>>) -> Named<Vec<f64>>,
) {
    for family in Family::ALL {
        let mut rng = Rng::with_seed(1);
        let mut ops: Vec<Op> = (0..geometries).flat_map(|_| family.random(&mut rng)).collect();
        if large {
            ops.extend(family.large_ops(&mut Rng::with_seed(2)).concat());
            ops.extend(family.long_sum_ops());
        }
        let mut hashes = BTreeMap::new();
        for (index, op) in ops.into_iter().enumerate() {
            // Out of step with the passes of a geometry, so that each meets both cases.
            let op = with_bias(op, index % 3 != index / 4 % 3);
            let outputs = run(&op, &op.inputs().map(values));
            let hash = hashes.entry(op.name()).or_insert(0);
            *hash = outputs.values().flatten().map(|value| value.to_bits()).fold(*hash, mix);
        }
        for (name, hash) in hashes {
            println!("{label} {family:?} {name} {hash:016x}");
        }
    }
}

/// They depend only on the input's name and length, and not on its place among the others.
fn values(name: &str, spec: Spec) -> Vec<f64> {
    let seed = name.bytes().map(u64::from).fold(spec.len() as u64, mix);
    let values = random_values(&mut Rng::with_seed(seed), spec.len()).into_iter();
    match spec.kind {
        Kind::Index => values.map(|value| (4.0 * value.abs()).floor()).collect(),
        _ if name == "variance" => values.map(f64::abs).collect(),
        _ => values.collect(),
    }
}

/// The standard library's hash may change between releases.
fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x100_0000_01b3).rotate_left(29)
}
