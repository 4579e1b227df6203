//! No public path reaches the plain kernels of the gradient operators on a backend that has its own.

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{Element, TensorData, TensorMetadata};
use convkit_geometry::operator::{Kind, Named, Operand, Spec};
use convkit_reference::{Family, Rng, Sample, setting};

use super::list::run;

fn operand<T: Element>(values: &[f64], spec: Spec) -> Operand<FlexTensor, FlexTensor> {
    let data = TensorData::new(values.to_vec(), spec.shape);
    match spec.kind {
        Kind::Element | Kind::Wide => Operand::Float(FlexTensor::from_data(data.convert::<T>())),
        Kind::Index => Operand::Index(FlexTensor::from_data(data.convert::<i32>())),
    }
}

fn values(tensor: FlexTensor) -> Vec<f64> {
    match tensor.shape().num_elements() {
        0 => Vec::new(),
        _ => tensor.into_data().iter().collect(),
    }
}

fn results<T: Element>(sample: &Sample) -> Named<Vec<f64>> {
    let inputs = sample.op.inputs().map(|name, spec| operand::<T>(&sample.inputs[name], spec));
    run::<Flex>(&sample.op, inputs).map(|_, output| values(output.into_inner()))
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", 60) {
        for op in family.random(&mut rng) {
            let sample = Sample::new(&mut rng, op);
            sample.assert_results(&results::<f64>(&sample), 1e-11, "the generic path");
        }
    }
}

fn long_sums_are_as_accurate_as_short_ones(family: Family) {
    for sample in family.long_sums(&mut Rng::with_seed(3)) {
        sample.assert_results(&results::<f32>(&sample), sample.f32_tolerance(), "the generic path");
    }
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
    long_sums_are_as_accurate_as_short_ones
);
