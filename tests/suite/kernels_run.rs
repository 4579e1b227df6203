//! Each kind of layer reaches the kernel that was written for it, as the trace log tells.

use burn::backend::{Flex, NdArray};
use burn_convkit::ConvkitBackend;
use convkit_reference::shapes::Shape;

use crate::support::*;

/// Forward, input gradient and weight gradient run kernels whose names start like this.
#[track_caller]
fn assert_kernels<B: ConvkitBackend>(shape: Shape, expected: [&str; 3]) {
    let operands = operands::<B>(&shape);
    let want = reference(&shape, &operands);
    let run =
        kernels_run(&shape, || assert_all_close(train(operands, options(&shape)), &want, 1e-5));
    assert_eq!(
        run.iter().map(|(pass, _)| pass).collect::<Vec<_>>(),
        ["Forward", "InputGrad", "WeightGrad"]
    );
    assert!(
        run.iter().zip(expected).all(|((_, kernel), expected)| kernel.starts_with(expected)),
        "{run:?}"
    );
}

fn strided() -> Shape {
    Shape { stride: [2; 3], ..Shape::new(1, [16, 32], [3, 5, 32], [3; 3]) }
}

fn depthwise() -> Shape {
    Shape { groups: 7, ..Shape::new(1, [7, 7], [3, 5, 32], [3; 3]) }
}

fn cpu_layers_reach_their_kernels<B: ConvkitBackend>() {
    assert_kernels::<B>(strided(), ["ChannelLanes"; 3]);
    assert_kernels::<B>(depthwise(), ["PositionLanes"; 3]);
    assert_kernels::<B>(
        Shape { size: [3, 9, 32], ..depthwise() },
        ["Depthwise", "Depthwise", "PositionLanes"],
    );
    assert_kernels::<B>(
        Shape::new(1, [24, 32], [3, 5, 32], [1; 3]),
        ["Pointwise", "Pointwise", "ChannelLanes"],
    );
    assert_kernels::<B>(
        Shape::new(1, [1, 32], [3, 5, 32], [3; 3]),
        ["Stem", "PositionLanes", "ChannelLanes"],
    );
}

#[test]
fn ndarray_and_flex_reach_the_cpu_kernels() {
    cpu_layers_reach_their_kernels::<NdArray>();
    cpu_layers_reach_their_kernels::<Flex>();
}

#[cfg(feature = "wgpu")]
#[test]
fn wgpu_reaches_the_gpu_kernels_through_fusion() {
    use burn::backend::Wgpu;
    assert!(std::any::type_name::<Wgpu>().contains("Fusion<"));
    assert_kernels::<Wgpu>(strided(), ["Tiled"; 3]);
    assert_kernels::<Wgpu>(depthwise(), ["ColumnPerUnit", "ColumnPerUnit", "SumPerCube"]);
}
