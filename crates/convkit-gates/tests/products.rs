//! What dense and sparse products ask of the host: shaders, and uploads of kernel maps.

use std::collections::HashSet;

use convkit_cubecl::{Context, Plan};
use convkit_gates::recorder::{Log, Recorder, Target};
use convkit_geometry::Op;
use convkit_geometry::operator::Operand;
use convkit_geometry::sparse::Map;
use convkit_reference::ops;
use convkit_reference::shapes::Shape;
use cubecl::Runtime;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::KernelId;

/// A target has one log for the whole process, so each test has a target of its own.
fn plan(op: &Op, target: Target) -> Plan {
    Plan::new(op, &Context::of::<Recorder>(&target, ElemType::Float(FloatKind::F32).into()))
        .unwrap()
}

fn run(op: &Op, target: Target) -> Log {
    let buffer = |len: usize| Recorder::client(&target).empty(len * size_of::<f32>());
    let inputs = op.inputs().map(|_, spec| Operand::Float(buffer(spec.len())));
    plan(op, target).run::<Recorder>(&target, inputs).unwrap();
    Recorder::take_log(target)
}

/// A line of `rows`, each joined to itself and to the eight after it.
fn line(rows: usize) -> Map {
    let pairs = |tap| (tap..rows).map(|source| (source, source - tap)).collect::<Vec<_>>();
    Map::from_pairs(rows, rows, &(0..9).map(pairs).collect::<Vec<_>>()).unwrap()
}

#[test]
fn a_size_that_needs_split_sums_finds_its_shaders_compiled() {
    let shaders = |side: usize| -> HashSet<KernelId> {
        let dense = ops::conv(Shape::new(1, [64, 64], [1, side, side], [1, 3, 3]).geometry());
        let all = dense.into_iter().chain(ops::sparse(&line(side * side), [64, 64]));
        let launches = all.flat_map(|op| run(&op, Target::Webgpu).launches);
        launches.map(|launch| launch.shader_id()).collect()
    };
    let of_large = shaders(300);
    for side in [3, 17, 40] {
        assert!(shaders(side).is_subset(&of_large), "at {side}");
    }
}

#[test]
fn a_loader_leaves_nothing_to_upload() {
    // This thread becomes the one that maps are uploaded for.
    run(&ops::sparse(&line(20), [1, 1])[0], Target::H100);
    // Masked products, and listed ones.
    for channels in [[32, 32], [3, 5]] {
        for number in 0..ops::sparse(&line(1), channels).len() {
            // A new map for each operator, which no other has uploaded.
            let op = ops::sparse(&line(100), channels).swap_remove(number);
            let upload = || plan(&op, Target::H100).upload_maps::<Recorder>(&Target::H100);
            std::thread::scope(|scope| scope.spawn(upload).join().unwrap());
            drop(Recorder::take_log(Target::H100));
            assert_eq!(run(&op, Target::H100).uploads, 0, "{op}");
        }
    }
}
