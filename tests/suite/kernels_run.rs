//! Each kind of layer reaches the kernel that was written for it.

use burn::backend::{Flex, NdArray, Wgpu};
use burn_convkit::ConvkitBackend;
use convkit_geometry::conv::Pass;
use convkit_reference::shapes::Shape;

use crate::plans::{assert_own_passes, conv_plans};
use crate::support::*;

/// Forward, input gradient and weight gradient run these kernels.
#[track_caller]
fn assert_kernels<B: ConvkitBackend>(shape: Shape, expected: [&str; 3]) {
    let operands = operands::<B>(&shape);
    let want = reference(&shape, &operands);
    let plans =
        conv_plans(&shape, || assert_all_close(train(operands, options(&shape)), &want, 1e-5));
    assert_eq!(assert_own_passes::<B>(&plans, &Pass::ALL), expected);
}

fn strided() -> Shape {
    Shape { stride: [2; 3], ..Shape::new(1, [16, 32], [3, 5, 32], [3; 3]) }
}

fn depthwise() -> Shape {
    Shape { groups: 7, ..Shape::new(1, [7, 7], [3, 5, 32], [3; 3]) }
}

fn cpu_layers_reach_their_kernels<B: ConvkitBackend>() {
    // The shapes pick the same kernels whether a vector has 4, 8 or 16 lanes.
    let many_planes = Shape { groups: 32, ..Shape::new(1, [32, 32], [1, 7, 7], [1, 3, 3]) };
    let one_plane = Shape::new(1, [1, 1], [3, 9, 32], [3; 3]);
    let pointwise = Shape::new(1, [24, 32], [3, 5, 32], [1; 3]);
    let head = Shape::new(1, [16, 1], [3, 5, 32], [3; 3]);
    assert_kernels::<B>(strided(), ["Gemm", "Gemm", "ChannelLanes"]);
    assert_kernels::<B>(pointwise, ["Gemm"; 3]);
    assert_kernels::<B>(many_planes, ["DepthwiseLanes"; 3]);
    assert_kernels::<B>(one_plane, ["Depthwise", "Depthwise", "PositionLanes"]);
    assert_kernels::<B>(head, ["PositionLanes", "Gemm", "PositionLanes"]);
}

#[test]
fn ndarray_and_flex_reach_the_cpu_kernels() {
    cpu_layers_reach_their_kernels::<NdArray>();
    cpu_layers_reach_their_kernels::<Flex>();
}

#[test]
#[ignore = "needs a GPU adapter"]
fn wgpu_reaches_the_gpu_kernels_through_fusion() {
    // On Burn 0.22: assert!(std::any::type_name::<burn::backend::Cube>().contains("Fusion<"));
    // Only on Burn 0.21.
    assert!(std::any::type_name::<Wgpu>().contains("Fusion<"));
    assert_kernels::<Wgpu>(strided(), ["Halo"; 3]);
    assert_kernels::<Wgpu>(depthwise(), ["Slide"; 3]);
}
