//! A batch that happens to be empty trains like any other, with gradients of zero.

use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::backend::AutodiffBackend;
use burn_convkit::nn::{RowConvConfig, RowConvState};
use burn_convkit::ops::{ConvOptions, FoldOptions, NormOptions, RowConvOptions, UnfoldOptions};
use burn_convkit::sparse::{Grid, KernelMap, PoolMode, Sites, SparseTensor};
use burn_convkit::{ConvkitBackend, generic};
use convkit_harness::backward_from;

use crate::sparse::{line, sites};
use crate::support::*;

type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;
type Gradients<B> = <Autodiff<B> as AutodiffBackend>::Gradients;

fn leaf<B: Backend, const D: usize>(shape: [usize; D]) -> Tracked<B, D> {
    let device = Default::default();
    let values = if shape.contains(&0) { Tensor::empty(shape, &device) } else { random(shape) };
    values.require_grad()
}

fn backward<B: Backend, const D: usize>(output: Tracked<B, D>) -> Gradients<B> {
    let grad = leaf::<B, D>(output.dims()).inner();
    backward_from(output, grad)
}

#[track_caller]
fn assert_zero_grad<B: Backend, const D: usize>(leaf: &Tracked<B, D>, grads: &Gradients<B>) {
    let grad = leaf.grad(grads).expect("a gradient");
    assert_eq!(grad.dims(), leaf.dims());
    if !leaf.dims().contains(&0) {
        assert!(values(grad).iter().all(|&value| value == 0.0));
    }
}

fn the_generic_columns_stay_in_the_graph<B: Backend>() {
    let image = leaf::<B, 4>([0, 2, 4, 4]);
    let columns = generic::unfold(image.clone(), UnfoldOptions::new([2, 2]));
    assert_eq!(columns.dims(), [0, 8, 9]);
    let folded: Tracked<B, 4> = generic::fold(columns, FoldOptions::new([4, 4], [2, 2]));
    assert_eq!(folded.dims(), [0, 2, 4, 4]);
    assert_zero_grad(&image, &backward(folded));
}

fn generic_layers_give_their_parameters_zero_gradients<B: Backend>() {
    let input = leaf::<B, 3>([0, 2, 5]);
    let weight = leaf::<B, 3>([4, 2, 2]);
    let row_weight = leaf::<B, 3>([4, 1, 2]);
    let vectors = [(); 5].map(|()| leaf::<B, 1>([4]));
    let [bias, gamma, beta, batch_gamma, batch_beta] = vectors.clone();
    let x = generic::conv(input.clone(), weight.clone(), Some(bias), ConvOptions::<1>::new());
    let x = generic::group_norm(x, gamma, beta, 2, NormOptions::new());
    let (x, _) = generic::batch_norm(x, batch_gamma, batch_beta, NormOptions::new());
    let grads = backward(generic::row_conv(x, row_weight.clone(), None, RowConvOptions::new()));
    [input, weight, row_weight].iter().for_each(|leaf| assert_zero_grad(leaf, &grads));
    vectors.iter().for_each(|leaf| assert_zero_grad(leaf, &grads));
}

fn a_generic_map_without_pairs_stays_in_the_graph<B: Backend>() {
    for [inputs, outputs] in [[0, 0], [0, 2], [3, 0], [3, 2]] {
        let map = KernelMap::from_pairs(inputs, outputs, &[Vec::new()]).unwrap();
        for bias in [None, Some(random([4]))] {
            let features = leaf::<B, 2>([inputs, 2]);
            let weight = leaf::<B, 3>([1, 2, 4]);
            let output = generic::sparse_conv(features.clone(), &map, weight.clone(), bias);
            let grads = backward(output.unwrap());
            assert_zero_grad(&features, &grads);
            assert_zero_grad(&weight, &grads);
        }
        let features = leaf::<B, 2>([inputs, 2]);
        let pooled = generic::sparse_pool(features.clone(), &map, PoolMode::Max).unwrap();
        assert_zero_grad(&features, &backward(pooled));
    }
}

fn empty_sparse_parts_stay_in_the_graph<B: ConvkitBackend>() {
    let none = Sites::new::<i32>(&[], Grid::new(1).with_batch_size(1)).unwrap();
    let part = || SparseTensor::new(none.clone(), leaf::<B, 2>([0, 1])).unwrap();

    let parts = [part(), part()];
    let batch = SparseTensor::batch(&parts).unwrap();
    assert_eq!(batch.sites().batch_size(), 2);
    let grads = backward(batch.global_pool(PoolMode::Sum).unwrap());
    parts.iter().for_each(|part| assert_zero_grad(&part.features(), &grads));

    let parts = [part(), line(&[3, 4], &[1.0, 2.0])];
    let batch = SparseTensor::batch(&parts).unwrap();
    assert_eq!(values(batch.features()), [1.0, 2.0]);
    assert_zero_grad(&parts[0].features(), &backward(batch.features()));

    let [left, right] = [part(), part()];
    let joined = left.clone().cat(right).unwrap().features();
    assert_eq!(joined.dims(), [0, 2]);
    assert_zero_grad(&left.features(), &backward(joined));
}

fn an_empty_batch_stays_in_the_graph_between_dense_and_sparse<B: ConvkitBackend>() {
    let dense = leaf::<B, 3>([0, 2, 5]);
    let back = SparseTensor::from_dense(dense.clone()).unwrap().to_dense::<3>(&[0], &[5]).unwrap();
    assert_zero_grad(&dense, &backward(back));
}

fn a_stream_of_no_items_stays_in_the_graph<B: ConvkitBackend>() {
    let conv = RowConvConfig::new(2, 3).init::<Autodiff<B>>(&Default::default());
    let chunks = [leaf::<B, 3>([0, 4, 2]), leaf([0, 2, 2])];
    let mut state = RowConvState::new();
    let [_, last] = chunks.clone().map(|chunk| conv.forward_chunk(chunk, &mut state).unwrap());
    assert_eq!(last.dims(), [0, 2, 2]);
    let grads = backward(last);
    chunks.iter().for_each(|chunk| assert_zero_grad(chunk, &grads));
}

on_every_backend!(
    the_generic_columns_stay_in_the_graph,
    generic_layers_give_their_parameters_zero_gradients,
    a_generic_map_without_pairs_stays_in_the_graph,
    empty_sparse_parts_stay_in_the_graph,
    an_empty_batch_stays_in_the_graph_between_dense_and_sparse,
    a_stream_of_no_items_stays_in_the_graph,
);

#[test]
fn a_batch_of_empty_parts_keeps_their_type() {
    let features = tensor::<burn::backend::Flex, 2>(Vec::new(), [0, 3], DType::F64);
    let part = SparseTensor::new(sites(&[]), features).unwrap();
    assert_eq!(SparseTensor::batch(&[part.clone(), part]).unwrap().features().dtype(), DType::F64);
}
