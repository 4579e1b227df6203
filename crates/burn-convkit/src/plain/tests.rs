//! No public path reaches the plain kernels of the gradient operators on a backend that has its own.

use burn::tensor::{DType, TensorMetadata};
use burn::{backend::Flex, prelude::*};
use convkit_geometry::operator::{Kind, Named, Operand};
use convkit_reference::{Family, Rng, Sample, setting};

use super::list::run;
use crate::operands::{Tensors, primitive, tensor};

/// Flat ones will do, since a plain kernel takes its shapes from the operator.
fn inputs(sample: &Sample, dtype: DType) -> Tensors<Flex> {
    let device = Default::default();
    sample.op.inputs().map(|name, spec| {
        let data = TensorData::new(sample.inputs[name].clone(), [spec.len()]);
        if spec.kind == Kind::Index {
            let indices = Tensor::<Flex, 1, Int>::from_data(data, (&device, DType::I32));
            return Operand::Index(indices.into_primitive());
        }
        Operand::Float(primitive(Tensor::<Flex, 1>::from_data(data, (&device, dtype))))
    })
}

fn results(sample: &Sample, dtype: DType) -> Named<Vec<f64>> {
    run::<Flex>(&sample.op, inputs(sample, dtype)).map(|_, output| {
        let data = match output {
            Operand::Float(floats) if floats.shape().num_elements() == 0 => return Vec::new(),
            Operand::Index(indices) if indices.shape().num_elements() == 0 => return Vec::new(),
            Operand::Float(floats) => tensor::<Flex, 1>(floats).into_data(),
            Operand::Index(indices) => Tensor::<Flex, 1, Int>::from_primitive(indices).into_data(),
        };
        data.iter().collect()
    })
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", 60) {
        for op in family.random(&mut rng) {
            let sample = Sample::new(&mut rng, op);
            sample.assert_results(&results(&sample, DType::F64), 1e-11, "the generic path");
        }
    }
}

fn long_sums_are_as_accurate_as_short_ones(family: Family) {
    for sample in family.long_sums(&mut Rng::with_seed(3)) {
        sample.assert_results(
            &results(&sample, DType::F32),
            sample.f32_tolerance(),
            "the generic path",
        );
    }
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
    long_sums_are_as_accurate_as_short_ones
);
