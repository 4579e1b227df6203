//! What only gigabytes of input would reach with rounds of the usual size.

use convkit_reference::relative_error;
use convkit_reference::shapes::Shape;
use cubecl::ir::{ElemType, FloatKind};
use cubecl::wgpu::WgpuRuntime;

use super::*;

#[test]
fn a_weight_gradient_of_thousands_of_rounds_is_accurate() {
    // Each item is one tile, and each tile one round: enough of them for three levels.
    let batch = LONGEST_RUN * LONGEST_RUN + 100;
    let shape = Shape { padding: [(0, 0); 3], ..Shape::new(batch, [1, 1], [1, 1, 4], [1, 1, 3]) };
    let geometry = shape.geometry().with_winograd([1, 1, 2]).unwrap();
    let element = ElemType::Float(FloatKind::F32).into();
    let gpu = Gpu::<WgpuRuntime>::new(&Default::default(), element).unwrap();
    let [input, grad] = geometry.operand_lens(Pass::WeightGrad).map(|len| {
        let handle = gpu.client.create_from_slice(f32::as_bytes(&vec![0.1; len]));
        gpu.operand(&handle, len).unwrap()
    });
    let result = gpu.empty(3, element);

    let tiling = Tiling::new(&geometry, geometry.winograd().unwrap(), Pass::WeightGrad);
    let plan = Plan { gpu: &gpu, geometry: &geometry, tiling, round_bytes: 1 };
    assert_eq!(plan.rounds().count(), batch);
    plan.weight_grad(&input, &grad, &result);

    cubecl::future::block_on(gpu.client.sync()).unwrap();
    let bytes = gpu.client.read_one(result.into_handle()).unwrap();
    let got: Vec<f64> = f32::from_bytes(&bytes)[..3].iter().map(|&value| value.into()).collect();
    let error = relative_error(&got, &[2.0 * batch as f64 * 0.01; 3]);
    assert!(error <= 1e-5, "off by {error:e}");
}
