//! A training step of either example's U-Net reads nothing back, and new sizes compile no shader.

#![recursion_limit = "256"]

mod backend;
mod steps;

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/model.rs"]
mod dense;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/operators.rs"]
mod operators;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/orientation.rs"]
mod orientation;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/per_axis.rs"]
mod per_axis;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/spacing.rs"]
mod spacing;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment-points/src/model.rs"]
mod sparse;
#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../../examples/segment3d/src/window.rs"]
mod window;

use burn::prelude::*;
use burn_convkit::sparse::{Grid, Sites, SparseTensor};
use convkit_workloads::scan::Scan;

use backend::{H100, Recording};
use operators::Operators;

fn upload<const D: usize>(shape: [usize; D]) -> Tensor<Recording, D> {
    Tensor::from_data(TensorData::zeros::<f32, _>(shape), &H100)
}

#[test]
fn steps_of_the_dense_unet_are_steady() {
    // Those of the example's scans, whose coarsest levels are even and odd, then the extremes.
    let shapes = [
        [1, 1, 32, 48, 32],
        [1, 1, 36, 52, 40],
        [1, 1, 28, 44, 36],
        [2, 1, 96, 96, 96],
        [1, 1, 8, 12, 4],
    ];
    let config = dense::UNetConfig::new(1, 3);
    let logs = steps::record(
        || dense::UNet::<Recording>::new(&config, &H100),
        &shapes,
        |network, &shape| network.forward(upload(shape), Operators::Convkit),
    );
    steps::assert_steady(&shapes, &logs);
}

fn cloud(voxels: usize) -> SparseTensor<Recording> {
    let scan = Scan { name: String::new(), voxels: Some(voxels) };
    let sites = Sites::new(&scan.generated(), Grid::new(3)).unwrap();
    let features = upload([sites.len(), 2]);
    SparseTensor::new(sites, features).unwrap()
}

#[test]
fn steps_of_the_sparse_unet_are_steady() {
    let voxels = [8000, 9001, 5555, 30_002, 101];
    let config = sparse::UNetConfig::new(vec![1, 2, 6], 0.5);
    let logs = steps::record(
        || sparse::UNet::<Recording>::new(&config, &H100),
        &voxels,
        |network, &voxels| network.forward(&cloud(voxels)).unwrap(),
    );
    steps::assert_steady(&voxels, &logs);
}
