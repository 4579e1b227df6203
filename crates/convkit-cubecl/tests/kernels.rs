//! The kernels on wgpu, against the f64 reference.

use convkit_cubecl::{Gpu, GpuError};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::ops::{self, Family};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, setting};
use cubecl::ir::{ElemType, FloatKind};
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::WgpuRuntime;

type Client = ComputeClient<WgpuRuntime>;

fn client() -> Client {
    WgpuRuntime::client(&Default::default())
}

fn gpu() -> Gpu<WgpuRuntime> {
    Gpu::new(&Default::default(), ElemType::Float(FloatKind::F32).into()).unwrap()
}

fn upload(client: &Client, values: &[f64]) -> Handle {
    // A buffer cannot be empty.
    let values = if values.is_empty() { &[0.0] } else { values };
    client.create_from_slice(f32::as_bytes(
        &values.iter().map(|&value| value as f32).collect::<Vec<_>>(),
    ))
}

fn download(client: &Client, handle: Handle) -> Vec<f64> {
    // Only this reports a launch that failed.
    cubecl::future::block_on(client.sync()).unwrap();
    f32::from_bytes(&client.read_one(handle).unwrap()).iter().map(|&value| value.into()).collect()
}

fn check(sample: &Sample) {
    let client = client();
    let operands: Vec<_> = sample.operands.iter().map(|values| upload(&client, values)).collect();
    // The results are likely to reuse this memory, so an entry that is never written shows.
    drop(
        sample
            .expected
            .iter()
            .map(|values| upload(&client, &vec![f64::NAN; values.len()]))
            .collect::<Vec<_>>(),
    );
    let results = gpu().run(&sample.op, &operands).unwrap().into_iter().zip(&sample.expected);
    let results =
        results.map(|(result, expected)| download(&client, result)[..expected.len()].to_vec());
    sample.assert_results(&results.collect::<Vec<_>>(), sample.f32_tolerance(), "wgpu");
}

fn check_all(ops: Vec<Op>) {
    ops.into_iter().for_each(|op| check(&Sample::new(&mut Rng::with_seed(5), op)));
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", if family == Family::Winograd { 30 } else { 120 }) {
        family.random(&mut rng).into_iter().for_each(|op| check(&Sample::new(&mut rng, op)));
    }
}

fn large_geometries_match_the_reference(family: Family) {
    // Each choice of tiles is a shader of its own, and the random geometries try them all.
    let every = if family == Family::Winograd { 7 } else { 1 };
    family.large(&mut Rng::with_seed(2)).step_by(every).for_each(|sample| check(&sample));
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
    large_geometries_match_the_reference
);

#[test]
fn winograd_in_several_rounds_matches_the_reference() {
    let geometry = Shape::new(9000, [3, 5], [1; 3], [3; 3]).geometry();
    check_all(ops::conv(geometry.with_winograd([4; 3]).unwrap()));
}

#[test]
fn more_cubes_than_one_grid_axis_holds_match_the_reference() {
    let channels = 66_001;
    let shape = Shape { groups: channels, ..Shape::new(1, [channels; 2], [1, 1, 3], [1, 1, 2]) };
    check_all(ops::conv(shape.geometry()));
    check_all(ops::row(ops::row_geometry(ops::causal(2, true), [1, channels, 3], 2), ops::BOTH));
}

#[test]
fn buffers_that_are_too_short_or_too_large_are_refused() {
    let small = upload(&client(), &[0.0; 4]);
    let refusal = |size| {
        let op = Op::Conv(Shape::new(1, [1, 1], size, [1; 3]).geometry(), Pass::Forward);
        gpu().run(&op, &[small.clone(), small.clone()])
    };
    assert!(matches!(refusal([8; 3]), Err(GpuError::ShortBuffer { len: 512, .. })));
    assert!(matches!(refusal([2048; 3]), Err(GpuError::TooLarge { .. })));
}
