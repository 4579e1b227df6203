//! Sparse operators on small inputs with known answers, and on large ones against a plain search.

use std::collections::HashMap;

use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::{SparseConvConfig, SparseConvTransposeConfig, SparsePoolConfig};
use burn_convkit::sparse::{
    Grid, KernelMap, Merge, PoolMode, SiteRule, Sites, SparseTensor, Voxels, Window,
};
use burn_convkit::{ConvkitBackend, generic, ops};
use convkit_harness::backward_from;
use convkit_reference::Rng;

use crate::plans::{assert_own_kernels, is_gpu, plans_on};
use crate::support::*;

pub fn sites(line: &[i32]) -> Sites {
    Sites::new(&line.iter().flat_map(|&x| [0, x]).collect::<Vec<_>>(), Grid::new(1)).unwrap()
}

fn column<B: Backend>(values: &[f64]) -> Tensor<B, 2> {
    tensor(values.to_vec(), [values.len(), 1], DType::F32)
}

pub fn line<B: Backend>(coordinates: &[i32], values: &[f64]) -> SparseTensor<B> {
    SparseTensor::new(sites(coordinates), column(values)).unwrap()
}

#[track_caller]
fn assert_line<B: Backend>(got: &SparseTensor<B>, coordinates: &[i32], features: &[f64]) {
    assert_eq!(got.sites().coordinates(), sites(coordinates).coordinates());
    assert_close(&values(got.features()), features, 1e-6);
}

pub fn halving() -> Window {
    Window::new([2]).with_stride([2])
}

fn pools_floor_negative_sites_and_count_only_what_is_present<B: ConvkitBackend>() {
    let x = line::<B>(&[-3, -1, 0, 1, 4], &[1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_line(
        &x.pool(&halving(), PoolMode::Average).unwrap(),
        &[-4, -2, 0, 4],
        &[1.0, 2.0, 3.5, 5.0],
    );
    assert_line(
        &x.pool(&Window::new([3]).with_stride([2]), PoolMode::Average).unwrap(),
        &[-4, -2, 0, 4],
        &[1.0, 1.5, 3.0, 5.0],
    );
    assert_line(
        &x.pool(&Window::new([3]).with_stride([3]), PoolMode::Sum).unwrap(),
        &[-3, 0, 3],
        &[3.0, 7.0, 5.0],
    );
    assert_line(
        &line::<B>(&[0, 1], &[-3.0, -1.0]).pool(&halving(), PoolMode::Max).unwrap(),
        &[0],
        &[-1.0],
    );
}

fn an_empty_window_gives_zero_and_no_gradient<B: ConvkitBackend>() {
    for mode in [PoolMode::Sum, PoolMode::Average, PoolMode::Max] {
        let x = line::<Autodiff<B>>(&[0], &[-7.0]).map_features(Tensor::require_grad);
        let pooled = x.pool_onto(&Window::new([3]), mode, &sites(&[0, 100])).unwrap();
        assert_line(&pooled, &[0, 100], &[-7.0, 0.0]);
        let grads = backward_from(pooled.features(), column(&[2.0, 50.0]));
        assert_eq!(values(x.features().grad(&grads).unwrap()), [2.0]);
    }
}

fn one_input_wins_a_maximum<B: ConvkitBackend>() {
    // A NaN, a tie, and one pair that two taps share.
    let map = KernelMap::from_pairs(3, 1, &[vec![(0, 0), (1, 0)], vec![(2, 0), (1, 0)]]).unwrap();
    let x = column::<Autodiff<B>>(&[f64::NAN, 4.0, 4.0]).require_grad();
    let largest = ops::sparse_pool(x.clone(), &map, PoolMode::Max).unwrap();
    assert_eq!(values(largest.clone()), [4.0]);
    assert_eq!(values(x.grad(&backward_from(largest, column(&[3.0]))).unwrap()), [0.0, 3.0, 0.0]);
}

fn a_pruned_u_net_comes_back_to_the_pruned_sites<B: ConvkitBackend>() {
    let x = line::<B>(&[3, 1, 0, 2], &[4.0, 2.0, 1.0, 3.0]);
    x.pool(&halving(), PoolMode::Sum).unwrap();
    let pruned = x.prune(&[true, false, true, true]).unwrap();
    let back =
        pruned.pool(&halving(), PoolMode::Sum).unwrap().unpool(&halving(), pruned.sites()).unwrap();
    assert_line(&back, &[3, 0, 2], &[7.0, 1.0, 7.0]);
    assert_line(&back.add(pruned).unwrap(), &[3, 0, 2], &[11.0, 2.0, 10.0]);
}

fn a_map_is_found_again_only_by_its_whole_geometry<B: ConvkitBackend>() {
    let sites = Sites::new(&[0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0], Grid::new(3)).unwrap();
    let x = SparseTensor::<B>::new(sites, column(&[1.0, 10.0, 100.0])).unwrap();
    let sums = |window: Window| values(x.pool(&window, PoolMode::Sum).unwrap().features());
    assert_eq!(sums(Window::new([1, 3, 3])), [101.0, 10.0, 101.0]);
    assert_eq!(sums(Window::new([3, 1, 3])), [11.0, 11.0, 100.0]);
    assert_eq!(sums(Window::new([3, 1, 3]).with_dilation([2, 1, 1])), [1.0, 10.0, 100.0]);
}

fn no_rows_and_empty_items_keep_the_batch<B: ConvkitBackend>() {
    let none = Sites::new::<i32>(&[], Grid::new(1).with_batch_size(2)).unwrap();
    let features = Tensor::<Autodiff<B>, 2>::empty([0, 3], &Default::default()).require_grad();
    let weight = random([2, 3, 4]).require_grad();
    let bias = random([4]).require_grad();
    let map = KernelMap::conv(&none, &halving(), None).unwrap();
    assert_eq!(map.output_sites().unwrap().batch_size(), 2);
    let output =
        ops::sparse_conv(features.clone(), &map, weight.clone(), Some(bias.clone())).unwrap();
    let grads = backward_from(output, Tensor::empty([0, 4], &Default::default()));
    assert_eq!(features.grad(&grads).unwrap().dims(), [0, 3]);
    assert_eq!(
        [values(weight.grad(&grads).unwrap()), values(bias.grad(&grads).unwrap())].concat(),
        [0.0; 28]
    );

    let middle = Sites::new(&[1, 0, 1, 5], Grid::new(1).with_batch_size(3)).unwrap();
    for (mode, pooled) in [(PoolMode::Sum, -6.0), (PoolMode::Average, -3.0), (PoolMode::Max, -2.0)]
    {
        let empty = SparseTensor::new(none.clone(), features.clone().inner()).unwrap();
        assert_eq!(values(empty.global_pool(mode).unwrap()), [0.0; 6]);
        let x = SparseTensor::<B>::new(middle.clone(), column(&[-2.0, -4.0])).unwrap();
        assert_eq!(values(x.global_pool(mode).unwrap()), [0.0, pooled, 0.0]);
    }
}

fn a_crowded_voxel_is_merged_accurately<B: ConvkitBackend>() {
    let count = 3_000_000;
    let voxels = Voxels::from_points(&[vec![[0.5f32]; count]], [1.0]).unwrap();
    for (merge, want) in [(Merge::Mean, 0.1), (Merge::Sum, 300_000.0)] {
        let merged = SparseTensor::<B>::from_points(&voxels, column(&vec![0.1; count]), merge);
        assert_close(&values(merged.unwrap().features()), &[want], 1e-5);
    }
}

fn large_items_pool_and_broadcast_through_several_levels<B: ConvkitBackend>() {
    let part = |len: i32| {
        line::<B>(
            &(0..len).rev().collect::<Vec<_>>(),
            &(1..=len).map(f64::from).collect::<Vec<_>>(),
        )
    };
    let x = SparseTensor::batch(&[part(20_001), part(3)]).unwrap();
    assert_close(&values(x.global_pool(PoolMode::Average).unwrap()), &[10_001.0, 2.0], 1e-6);
    assert_eq!(values(x.global_pool(PoolMode::Max).unwrap()), [20_001.0, 3.0]);

    let global = column::<Autodiff<B>>(&[5.0, 7.0]).require_grad();
    let spread = SparseTensor::broadcast(x.sites(), global.clone()).unwrap().features();
    assert_eq!(values(spread.clone()), [vec![5.0; 20_001], vec![7.0; 3]].concat());
    assert_eq!(
        values(global.grad(&backward_from(spread, column(&[1.0; 20_004]))).unwrap()),
        [20_001.0, 3.0]
    );
}

fn points_merge_as_asked_and_get_their_gradients<B: ConvkitBackend>() {
    // UTM metres at 5 cm, which f32 could not tell apart.
    let voxels =
        Voxels::from_points(&[[[5_800_000.06], [5_800_000.01], [5_800_000.09]]], [0.05]).unwrap();
    assert_eq!(voxels.sites().coordinates(), [0, 116_000_000, 0, 116_000_001]);
    assert_eq!((voxels.point_rows(), voxels.first_points().collect()), (vec![1, 0, 1], vec![1, 0]));
    for (merge, merged, expected_grad) in [
        (Merge::First, 1.0, [101.0, 10.0, 0.0]),
        (Merge::Mean, 2.5, [50.5, 10.0, 50.5]),
        (Merge::Sum, 5.0, [101.0, 10.0, 101.0]),
        (Merge::Max, 4.0, [0.0, 10.0, 101.0]),
    ] {
        let points = column::<Autodiff<B>>(&[1.0, 2.0, 4.0]).require_grad();
        let back = SparseTensor::from_points(&voxels, points.clone(), merge)
            .unwrap()
            .to_points(&voxels)
            .unwrap();
        assert_eq!(values(back.clone()), [merged, 2.0, merged]);
        assert_eq!(
            values(points.grad(&backward_from(back, column(&[1.0, 10.0, 100.0]))).unwrap()),
            expected_grad
        );
    }
}

/// Sizes past one task, block and share, with channel counts on both sides of the vector widths.
fn large_clouds_match_a_plain_search<B: ConvkitBackend>() {
    let mut rng = Rng::with_seed(7);
    let mut cells: Vec<[i32; 3]> =
        (0..2 * 70 * 70).map(|i| [i / 4900, i / 70 % 70 - 35, i % 70 - 35]).collect();
    rng.shuffle(&mut cells);
    cells.truncate(5000);
    let sites = Sites::new(cells.as_flattened(), Grid::new(2)).unwrap();
    let rows: HashMap<[i32; 3], usize> = cells.iter().copied().zip(0..).collect();

    for (stride, dilation, [inputs, outputs]) in [(1, 1, [35, 20]), (2, 2, [3, 70])] {
        let map = KernelMap::conv(
            &sites,
            &Window::new([3, 3]).with_stride([stride; 2]).with_dilation([dilation as usize; 2]),
            None,
        )
        .unwrap();
        let coarse = map.output_sites().unwrap();
        let count = map.output_rows();
        let x = random::<B, 2>([5000, inputs]);
        let w = random::<B, 3>([9, inputs, outputs]);
        let g = random::<B, 2>([count, outputs]);
        let xs = values(x.clone());
        let ws = values(w.clone());
        let gs = values(g.clone());
        let mut want = [gs.len(), xs.len(), ws.len(), count * inputs].map(|len| vec![0.0; len]);
        for (row, tap) in (0..count).flat_map(|row| (0..9).map(move |tap| (row, tap))) {
            let site = coarse.site(row);
            let neighbour = [
                site[0],
                site[1] + (tap as i32 % 3 - 1) * dilation,
                site[2] + (tap as i32 / 3 - 1) * dilation,
            ];
            let Some(&source) = rows.get(&neighbour) else { continue };
            for i in 0..inputs {
                want[3][row * inputs + i] += xs[source * inputs + i];
                for o in 0..outputs {
                    let x = source * inputs + i;
                    let w = (tap * inputs + i) * outputs + o;
                    let y = row * outputs + o;
                    want[0][y] += xs[x] * ws[w];
                    want[1][x] += gs[y] * ws[w];
                    want[2][w] += xs[x] * gs[y];
                }
            }
        }
        assert_close(
            &values(ops::sparse_pool(x.clone(), &map, PoolMode::Sum).unwrap()),
            &want[3],
            1e-5,
        );

        let plans = plans_on(&[&[5000, inputs], &[count, outputs]], || {
            let x = Tensor::<Autodiff<B>, 2>::from_inner(x).require_grad();
            let w = Tensor::from_inner(w).require_grad();
            let y = ops::sparse_conv(x.clone(), &map, w.clone(), None).unwrap();
            let grads = backward_from(y.clone(), g);
            let got = [values(y), values(x.grad(&grads).unwrap()), values(w.grad(&grads).unwrap())];
            got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
        });
        let kernels =
            assert_own_kernels::<B>(&plans, &["SparseConv", "SparseConv", "SparseWeightGrad"]);
        let product = if is_gpu::<B>() && inputs >= 16 { "Masked" } else { "GatherProduct" };
        let weight_grad = if is_gpu::<B>() { "Pairs" } else { "GatherProduct" };
        assert_eq!(kernels, [product, product, weight_grad]);
    }
}

fn maps_prepared_in_another_thread_give_the_same_results<B: ConvkitBackend>() {
    let device = Default::default();
    let conv = SparseConvConfig::new([16, 16], [3]).init::<Autodiff<B>>(&device);
    let pool = SparsePoolConfig::new(PoolMode::Max, [2]).with_stride([2]).init();
    let up = SparseConvTransposeConfig::new([16, 2], [2]).with_stride([2]).init(&device);
    let line = || Sites::new(&[0, 0, 0, 1, 0, 2, 0, 7], Grid::new(1)).unwrap();
    let prepared = line();
    let prepare = || {
        let coarse = pool.prepare::<Autodiff<B>>(&conv.prepare(&prepared, None)?, None, &device)?;
        assert_eq!(coarse.coordinates(), [0, 0, 0, 2, 0, 6]);
        pool.prepare_unpool::<Autodiff<B>>(&coarse, &prepared, &device)?;
        up.prepare(&coarse, Some(&prepared))
    };
    let last = std::thread::scope(|scope| scope.spawn(prepare).join().unwrap()).unwrap();
    assert_eq!(last.coordinates(), prepared.coordinates());
    assert!(!conv.weight.is_initialized(), "the thread must draw no random numbers");

    let features = random::<B, 2>([4, 16]);
    let results = |sites: Sites| {
        let input = SparseTensor::new(sites.clone(), Tensor::from_inner(features.clone())).unwrap();
        let coarse = pool.forward(&conv.forward(&input).unwrap()).unwrap();
        let output = up.forward(&coarse, &sites).unwrap().features();
        let grads = output.clone().sum().backward();
        [values(output), values(conv.weight.grad(&grads).unwrap())]
    };
    assert_eq!(results(prepared), results(line()));
}

fn pools_reach_the_kernels<B: ConvkitBackend>() {
    let map = KernelMap::from_pairs(77, 1, &[[(76, 0)]]).unwrap();
    for (mode, operator) in [(PoolMode::Average, "SparseSum"), (PoolMode::Max, "SparseMax")] {
        let plans = plans_on(&[&[77, 4], &[1, 4]], || {
            drop(values(ops::sparse_pool::<B>(random([77, 4]), &map, mode).unwrap()))
        });
        assert_eq!(assert_own_kernels::<B>(&plans, &[operator]), ["Gather"]);
    }
}

on_every_backend!(
    pools_floor_negative_sites_and_count_only_what_is_present,
    an_empty_window_gives_zero_and_no_gradient,
    one_input_wins_a_maximum,
    a_pruned_u_net_comes_back_to_the_pruned_sites,
    a_map_is_found_again_only_by_its_whole_geometry,
    no_rows_and_empty_items_keep_the_batch,
    a_crowded_voxel_is_merged_accurately,
    large_items_pool_and_broadcast_through_several_levels,
    points_merge_as_asked_and_get_their_gradients,
    large_clouds_match_a_plain_search,
    maps_prepared_in_another_thread_give_the_same_results,
    pools_reach_the_kernels,
);

#[test]
fn sites_at_the_ends_of_i32_find_their_neighbours() {
    let low = i32::MIN;
    let high = i32::MAX;
    let far = [
        [31, 65_535, 65_535, 0, 0],
        [0, high, high, high, high],
        [0, low, low, low, low],
        [0, high, high, high - 1, high],
    ];
    let x = SparseTensor::<Flex>::new(
        Sites::new(far.as_flattened(), Grid::new(4)).unwrap(),
        column(&[1.0, 2.0, 4.0, 8.0]),
    )
    .unwrap();
    assert_eq!(
        values(x.pool(&Window::new([3; 4]), PoolMode::Sum).unwrap().features()),
        [1.0, 10.0, 4.0, 10.0]
    );
    assert_line(
        &line::<Flex>(&[high, low], &[1.0, 2.0]).pool(&halving(), PoolMode::Sum).unwrap(),
        &[low, high - 1],
        &[2.0, 1.0],
    );
}

#[test]
fn a_target_between_the_inputs_lattice_points_finds_nothing_there() {
    let coarse = line::<Flex>(&[0, 2], &[1.0, 2.0]).pool(&halving(), PoolMode::Sum).unwrap();
    assert_line(
        &coarse.pool_onto(&Window::new([3]), PoolMode::Sum, &sites(&[1, 2])).unwrap(),
        &[1, 2],
        &[0.0, 3.0],
    );
}

#[test]
fn dense_tensors_convert_both_ways_with_gradients() {
    let dense = tensor::<Autodiff<Flex>, 4>(
        vec![0., 1., 0., 0., 0., 0., 0., 2., 0., 3., 0., 0.],
        [1, 2, 2, 3],
        DType::F32,
    )
    .require_grad();
    let sparse = SparseTensor::from_dense(dense.clone()).unwrap();
    assert_eq!(sparse.sites().coordinates(), [0, 0, 1, 0, 1, 0]);
    assert_eq!(values(sparse.features()), [1.0, 2.0, 0.0, 3.0]);
    let back = sparse.to_dense::<4>(&[0, 0], &[2, 3]).unwrap();
    assert_eq!(values(back.clone()), values(dense.clone()));
    assert_eq!(
        values(dense.grad(&back.sum().backward()).unwrap()),
        [0.0, 1.0, 0.0, 1.0, 0.0, 0.0].repeat(2)
    );

    let coarse = line::<Flex>(&[-3, 2], &[5.0, 6.0]).pool(&halving(), PoolMode::Sum).unwrap();
    assert_eq!(values(coarse.to_dense::<3>(&[-4], &[4]).unwrap()), [5.0, 0.0, 0.0, 6.0]);
}

#[test]
fn views_and_half_types_give_the_right_sums() {
    let map = KernelMap::from_pairs(4096, 1, &[(0..4096).map(|row| (row, 0)).collect::<Vec<_>>()])
        .unwrap();
    let ones = tensor::<Flex, 2>(vec![1.0; 2], [2, 1], DType::F16).transpose().expand([4096, 2]);
    for pool in [ops::sparse_pool, generic::sparse_pool] {
        assert_eq!(values(pool(ones.clone(), &map, PoolMode::Sum).unwrap()), [4096.0; 2]);
    }
}

#[test]
fn a_sparse_tensor_can_cross_threads() {
    let x = line::<Flex>(&[0, 1, 2], &[1.0, 2.0, 4.0]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert_line(&x.pool(&halving(), PoolMode::Sum).unwrap(), &[0, 2], &[3.0, 4.0])
            });
        }
    });
}

#[test]
fn a_window_names_its_rule_and_gives_that_rules_sites() {
    let input = Sites::new(&[0, 1, 0, 6], Grid::new(1).with_shape([9])).unwrap();
    let outputs = |window: &Window| {
        let map = KernelMap::conv(&input, window, None).unwrap();
        map.output_sites().unwrap().coordinates().chunks(2).map(|site| site[1]).collect::<Vec<_>>()
    };
    let minkowski = Window::new([3]);
    assert_eq!((minkowski.rule(), outputs(&minkowski)), (SiteRule::MinkowskiEngine, vec![1, 6]));

    let unpadded = minkowski.clone().with_rule(SiteRule::Spconv);
    assert_eq!((unpadded.rule(), outputs(&unpadded)), (SiteRule::Spconv, vec![0, 1, 4, 5, 6]));

    let padded = minkowski.clone().with_padding([(1, 1)]);
    assert_eq!((padded.rule(), outputs(&padded)), (SiteRule::Spconv, vec![0, 1, 2, 5, 6, 7]));
    assert_eq!(padded.clone().with_rule(SiteRule::Spconv), padded);
    assert_eq!(padded.with_rule(SiteRule::MinkowskiEngine), minkowski);
}
