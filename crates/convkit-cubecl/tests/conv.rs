//! The kernels on wgpu, against the f64 reference.

use convkit_cubecl::{Gpu, GpuError};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::conv::{Sample, f32_tolerance};
use convkit_reference::shapes::{Shape, multi_block_shapes};
use convkit_reference::{Rng, relative_error};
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
    client.create_from_slice(f32::as_bytes(
        &values.iter().map(|&value| value as f32).collect::<Vec<_>>(),
    ))
}

fn download(client: &Client, handle: Handle) -> Vec<f64> {
    // Only this reports a launch that failed.
    cubecl::future::block_on(client.sync()).unwrap();
    f32::from_bytes(&client.read_one(handle).unwrap()).iter().map(|&value| value.into()).collect()
}

fn check(rng: &mut Rng, geometry: ConvGeometry) {
    let client = client();
    for pass in Pass::ALL {
        let sample = Sample::new(rng, &geometry, pass);
        let [a, b] = sample.operands.each_ref().map(|values| upload(&client, values));
        let bias = sample.bias.as_ref().map(|values| upload(&client, values));
        // The result is likely to reuse this memory, so an entry that is never written shows.
        drop(upload(&client, &vec![f64::NAN; sample.expected.len()]));
        let result = gpu().conv(&geometry, pass, [&a, &b], bias.as_ref()).unwrap();
        let error = relative_error(&download(&client, result), &sample.expected);
        assert!(error <= f32_tolerance(&geometry), "{pass:?} {geometry:?}: {error:e}");
    }
}

#[test]
fn random_geometries_match_the_reference() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..120 {
        let shape = Shape::random(&mut rng);
        check(&mut rng, shape.geometry());
    }
}

#[test]
fn random_winograd_geometries_match_the_reference() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..30 {
        let algorithms = Shape::random_winograd(&mut rng).geometry().algorithms();
        let tiled = algorithms[rng.usize(1..algorithms.len())];
        check(&mut rng, tiled);
    }
}

#[test]
fn winograd_in_several_rounds_matches_the_reference() {
    let geometry = Shape::new(9000, [3, 5], [1; 3], [3; 3]).geometry();
    check(&mut Rng::with_seed(5), geometry.with_winograd([4; 3]).unwrap());
}

#[test]
fn shapes_of_many_tiles_and_shares_match_the_reference() {
    let mut rng = Rng::with_seed(2);
    multi_block_shapes().into_iter().for_each(|shape| check(&mut rng, shape.geometry()));
}

#[test]
fn more_cubes_than_one_grid_axis_holds_match_the_reference() {
    let channels = 66_001;
    check(
        &mut Rng::with_seed(3),
        Shape { groups: channels, ..Shape::new(1, [channels; 2], [1, 1, 3], [1, 1, 2]) }.geometry(),
    );
}

#[test]
fn channel_sums_match_whether_or_not_they_are_split() {
    let client = client();
    for shape @ [outer, channels, positions] in [[3, 5, 7], [2, 3, 100_001]] {
        let values: Vec<f64> =
            (0..outer * channels * positions).map(|i| (i / positions % channels) as f64).collect();
        let sums = gpu().channel_sum(&upload(&client, &values), shape).unwrap();
        let expected: Vec<f64> =
            (0..channels).map(|channel| (channel * outer * positions) as f64).collect();
        assert_eq!(download(&client, sums), expected);
    }
}

#[test]
fn buffers_that_are_too_short_or_too_large_are_refused() {
    let client = client();
    let small = upload(&client, &[0.0; 4]);
    let refusal = |size| {
        gpu().conv(
            &Shape::new(1, [1, 1], size, [1; 3]).geometry(),
            Pass::Forward,
            [&small; 2],
            None,
        )
    };
    assert!(matches!(refusal([8; 3]), Err(GpuError::ShortBuffer { len: 512, .. })));
    assert!(matches!(refusal([2048; 3]), Err(GpuError::TooLarge { .. })));
}
