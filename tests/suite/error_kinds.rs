//! A program can tell the causes of an error apart without reading its message.

use std::fmt::Debug;

use burn::backend::{Flex, Wgpu};
use burn_convkit::ops::{ConvOptions, UnfoldOptions, sparse_conv};
use burn_convkit::sparse::{
    Grid, KernelMap, Sites, SparseError, SparseErrorKind, SparseTensor, Voxels, Window,
};
use burn_convkit::{Algorithm, ShapeErrorKind};

use crate::sparse::{line, sites};
use crate::support::random;

#[test]
fn a_shape_error_tells_its_kind_and_its_operator() {
    use ShapeErrorKind::*;
    let plain = ConvOptions::<2>::new();
    let input = [1, 4, 5, 5];
    let weight = [6, 4, 3, 3];
    let winograd = plain.with_algorithm(Algorithm::WinogradF2);
    let errors = [
        (Rank, plain.output_shape([5, 5], weight).unwrap_err()),
        (Rank, plain.output_shape(input, [6, 4, 3]).unwrap_err()),
        (Mismatch, plain.output_shape(input, [6, 3, 3, 3]).unwrap_err()),
        (InvalidOption, plain.with_stride([1, 0]).output_shape(input, weight).unwrap_err()),
        (InvalidOption, plain.with_groups(4).output_shape(input, [6, 1, 3, 3]).unwrap_err()),
        (NoOutput, plain.output_shape(input, [6, 4, 3, 6]).unwrap_err()),
        (EmptyAxis, plain.output_shape([1, 4, 0, 5], weight).unwrap_err()),
        (PastLimit, plain.with_padding([1 << 20; 2]).output_shape(input, weight).unwrap_err()),
        (UnsupportedAlgorithm, winograd.output_shape(input, [6, 4, 4, 4]).unwrap_err()),
    ];
    for (kind, error) in errors {
        assert_eq!((error.kind(), error.operator()), (kind, "conv2d"), "{error}");
    }
    let error = UnfoldOptions::new([6, 1]).output_shape(input).unwrap_err();
    assert_eq!((error.kind(), error.operator()), (NoOutput, "unfold"), "{error}");
}

#[track_caller]
fn assert_cause(
    result: Result<impl Debug, SparseError>,
    kind: SparseErrorKind,
    row: Option<usize>,
) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.row()), (kind, row), "{error}");
}

#[test]
fn a_sparse_error_tells_its_kind_and_its_row() {
    use SparseErrorKind::*;
    let plain = || Grid::new(1);
    assert_cause(Sites::new(&[0, 5, 0, 1, 0, 5], plain()), DuplicateSite, Some(2));
    assert_cause(Sites::new(&[0, 0, -1, 0], plain()), InvalidSite, Some(1));
    assert_cause(Sites::new(&[0, 2, 0, 3], plain().with_stride([2])), InvalidSite, Some(1));
    assert_cause(Sites::new(&[0, 4], plain().with_shape([4])), InvalidSite, Some(0));
    assert_cause(Sites::new(&[0, 1, 2], plain()), Mismatch, None);
    assert_cause(Sites::new(&[0; 6], Grid::new(5)), InvalidOption, None);

    let clouds = [vec![[0.0], [1.0]], vec![[1.0], [f64::NAN]]];
    assert_cause(Voxels::from_points(&clouds, [0.5]), InvalidSite, Some(3));
    assert_cause(Voxels::from_points(&clouds[..1], [0.0]), InvalidOption, None);

    let conv = |window: Window| KernelMap::conv(&sites(&[0, i32::MIN]), &window, None);
    assert_cause(conv(Window::new([3]).with_stride([3])), InvalidSite, Some(1));
    assert_cause(conv(Window::new([3, 3])), Mismatch, None);
    assert_cause(conv(Window::new([0])), InvalidOption, None);
    assert_cause(conv(Window::new([1 << 20])), PastLimit, None);

    let x = || line::<Flex>(&[0, 1], &[1.0, 2.0]);
    let map = KernelMap::conv(x().sites(), &Window::new([3]), None).unwrap();
    assert_cause(SparseTensor::<Flex>::new(sites(&[0, 1]), random([3, 1])), Mismatch, None);
    assert_cause(sparse_conv(x().features(), &map, random([2, 1, 4]), None), Mismatch, None);
    assert_cause(x().to_dense::<3>(&[0], &[1]), InvalidSite, Some(1));
}

#[test]
fn a_duplicate_site_can_be_repaired_by_its_row() {
    let mut rows = vec![[0, 5], [0, 1], [0, 5], [1, 5], [0, 1], [0, 5]];
    while let Err(error) = Sites::new(rows.as_flattened(), Grid::new(1)) {
        assert_eq!(error.kind(), SparseErrorKind::DuplicateSite);
        rows.remove(error.row().unwrap());
    }
    assert_eq!(rows, [[0, 5], [0, 1], [1, 5]]);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_result_too_large_for_the_device_is_its_fault_on_wgpu() {
    let map = KernelMap::from_pairs(1, 1 << 20, &[[(0, 0)]]).unwrap();
    let output = sparse_conv::<Wgpu>(random([1, 1]), &map, random([1, 1, 1 << 13]), None);
    assert_cause(output, SparseErrorKind::Device, None);
}
