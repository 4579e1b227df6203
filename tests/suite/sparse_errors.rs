//! Bad sparse input is an error that names the row.

use std::fmt::Debug;

use burn::backend::Flex;
use burn::prelude::*;
use burn_convkit::ops::sparse_conv;
use burn_convkit::sparse::{
    Grid, KernelMap, Merge, PoolMode, Sites, SparseError, SparseTensor, Voxels, Window,
};

use crate::sparse::{halving, line, sites};
use crate::support::random;

#[track_caller]
fn assert_refused(result: Result<impl Debug, SparseError>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn bad_points() {
    let cloud =
        |bad: f64| Voxels::from_points(&[vec![[0.0; 2]], vec![[1.0; 2], [2.0, bad]]], [0.05; 2]);
    assert_refused(cloud(f64::NAN), "row 1 of cloud 1 is [2.0, NaN]; points must be finite");
    assert_refused(cloud(f64::NEG_INFINITY), "row 1 of cloud 1 is [2.0, -inf]");
    assert_refused(cloud(2e8), "row 1 of cloud 1 is [2.0, 200000000.0], outside the range of i32");
    assert_refused(Voxels::from_points(&[[[1.0f32]]], [0.0]), "the voxel size is [0.0]");
    let voxels = cloud(0.0).unwrap();
    assert_refused(
        SparseTensor::<Flex>::from_points(&voxels, random([4, 1]), Merge::First),
        "4 rows, but there are 3 inputs",
    );
}

#[test]
fn bad_coordinates() {
    let plain = || Grid::new(1);
    assert_refused(
        Sites::new(&[0, 5, 0, 1, 0, 5], plain()),
        "rows 0 and 2 are both the site [0, 5]",
    );
    assert_refused(
        Sites::new(&[0, 0, 0, 1i64 << 31], plain()),
        "row 1 has the coordinate 2147483648 on axis 0, outside the range",
    );
    assert_refused(Sites::new(&[0, 0, -1, 0], plain()), "row 1 has the batch index -1");
    assert_refused(Sites::new(&[2, 0], plain().with_batch_size(2)), "row 0 has the batch index 2");
    assert_refused(
        Sites::new(&[0, 3], plain().with_stride([2])),
        "row 0 has the coordinate 3 on axis 0, not a multiple",
    );
    assert_refused(
        Sites::new(&[0, 4], plain().with_shape([4])),
        "row 0 has the coordinate 4 on axis 0, outside the shape's 0..4",
    );
    assert_refused(Sites::new(&[0, 1, 2], plain()), "3 numbers are not whole rows");
    assert_refused(Sites::new(&[0; 6], Grid::new(5)), "1 to 4 spatial axes, not 5");
    let twice = Tensor::<Flex, 2, Int>::from_ints([[0, 1], [0, 1]], &Default::default());
    assert_refused(SparseTensor::from_coordinates(twice, random([2, 1])), "rows 0 and 1 are both");
}

#[test]
fn bad_windows_and_maps() {
    let some = sites(&[0, i32::MIN]);
    let conv = |window: Window| KernelMap::conv(&some, &window, None);
    assert_refused(
        conv(Window::new([3]).with_stride([3])),
        "row 1, the site [0, -2147483648], gives the coordinate -2147483649",
    );
    assert_refused(conv(Window::new([3, 3])), "but the sites have 1 axes");
    assert_refused(conv(Window::new([0])), "the kernel size is [0]");
    assert_refused(conv(Window::new([1 << 20])), "more than the limit of 32768 taps");
    assert_refused(conv(Window::new([3]).with_padding([(1, 1)])), "needs a bounded grid");
    assert_refused(
        KernelMap::conv_transpose(&some, &halving(), None),
        "the tensor stride [1] cannot be divided by the stride [2]",
    );
    assert_refused(
        KernelMap::from_pairs(2, 3, &[vec![], vec![(1, 2), (2, 0)]]),
        "pair 1 of offset 1 names input row 2, but there are 2",
    );
    assert_refused(
        KernelMap::from_pairs(2, 3, &[[(0, 3)]]),
        "pair 0 of offset 0 names output row 3",
    );
}

#[test]
fn mismatched_rows_channels_and_sites() {
    let x = || line::<Flex>(&[0, 1], &[1.0, 2.0]);
    assert_refused(
        SparseTensor::<Flex>::new(sites(&[0, 1]), random([3, 1])),
        "3 rows, but there are 2 sites",
    );
    assert_refused(
        x().add(line(&[0, 2], &[0.0; 2])),
        "the site sets differ at row 1: [0, 1] and [0, 2]",
    );
    assert_refused(x().cat(line(&[0], &[0.0])), "one has 2 rows, the other 1");
    assert_refused(x().add(x().cat(x()).unwrap()), "cannot add 2 channels to 1");
    assert_refused(x().prune(&[true]), "the mask has 1 entries, but there are 2 rows");
    assert_refused(x().to_dense::<3>(&[1], &[4]), "row 0, the site [0, 0], is not a position");
    assert_refused(
        SparseTensor::<Flex>::broadcast(x().sites(), random([2, 1])),
        "2 rows, but the batch size is 1",
    );
    let coarse = x().pool(&halving(), PoolMode::Sum).unwrap();
    assert_refused(coarse.unpool(&halving(), coarse.sites()), "the target's tensor stride is [2]");
    assert_refused(SparseTensor::batch(&[x(), coarse]), "tensor 1 has the grid");

    let map = KernelMap::conv(x().sites(), &Window::new([3]), None).unwrap();
    assert_refused(
        sparse_conv(x().features(), &map, random([2, 1, 4]), None),
        "has 2 taps, but the kernel has 3",
    );
    assert_refused(
        sparse_conv(x().features(), &map, random([3, 2, 4]), None),
        "the features have 1 channels, but the weight [3, 2, 4] takes 2",
    );
    assert_refused(
        sparse_conv(x().features(), &map, random([3, 1, 4]), Some(random([1]))),
        "the bias has 1 entries",
    );
}
