//! Tiled inference, against MONAI's results.

use burn::backend::Flex;
use burn::prelude::*;
use burn::tensor::{DType, Slice};
use burn_convkit::tiled::{Blend, Tiling};
use burn_convkit::{ConvkitBackend, ShapeErrorKind};

use crate::support::*;

const MONAI: &str = "fixtures/tiled/monai.safetensors";

fn mirrored<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    Tensor::cat(vec![x.clone() * x.clone().flip([-1]), x.clone() + x.flip([2])], 1)
}

fn halved<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    mirrored(x).slice_dim(D - 1, Slice::new(0, None, 2))
}

fn doubled<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    Tensor::cat(vec![mirrored(x.clone()), -mirrored(x)], D - 1)
}

/// With both blends and two batch sizes, whole and in slabs.
fn assert_is_monais<B: Backend, const D: usize, const N: usize>(
    name: &str,
    tiling: Tiling<N>,
    network: fn(Tensor<B, D>) -> Tensor<B, D>,
) {
    let saved =
        |name: &str| Tensor::<B, D>::from_data(saved_tensor(MONAI, name), &Default::default());
    for (blend, mode, batch_size) in
        [(Blend::Constant, "constant", 1), (Blend::Gaussian, "gaussian", 3)]
    {
        let tiling = tiling.with_blend(blend).with_batch_size(batch_size);
        let expected = saved(&format!("{name}.{mode}"));
        let whole = tiling.run(saved(name), network);
        assert_eq!(whole.dims(), expected.dims(), "{name}");
        for (found, expected) in values(whole.clone()).into_iter().zip(values(expected)) {
            assert!((found - expected).abs() < 1e-5, "{name}, {mode}: {found} and {expected}");
        }

        let mut next = (0, 0);
        tiling.run_in_slabs(saved(name), network, |slab| {
            assert_eq!((slab.item, slab.positions.start), next);
            let end = slab.positions.end;
            next = if end == whole.dims()[2] { (slab.item + 1, 0) } else { (slab.item, end) };
            let part = whole.clone().narrow(0, slab.item, 1).slice_dim(2, slab.positions);
            assert_eq!(values(slab.values), values(part), "{name}");
        });
        assert_eq!(next, (whole.dims()[0], 0), "{name}");
    }
}

fn an_image_gets_monais_result<B: ConvkitBackend>() {
    assert_is_monais::<B, 4, 2>("image", Tiling::new([6, 5]).with_overlap([0.5, 0.0]), mirrored);
}

on_every_backend!(an_image_gets_monais_result);

#[test]
fn lines_and_volumes_get_monais_result() {
    assert_is_monais::<Flex, 3, 1>("line", Tiling::new([10]), mirrored);
    assert_is_monais::<Flex, 3, 1>("dense", Tiling::new([7]).with_overlap([0.9]), mirrored);
    let tiling = Tiling::new([8; 3]).with_overlap([0.25, 0.5, 0.6]);
    assert_is_monais::<Flex, 5, 3>("volume", tiling, mirrored);
    assert_is_monais::<Flex, 5, 3>("padded", Tiling::new([6, 4, 9]), mirrored);
}

#[test]
fn a_network_that_scales_gets_monais_result() {
    assert_is_monais::<Flex, 4, 2>("halved", Tiling::new([4, 8]).with_overlap([0.25, 0.4]), halved);
    assert_is_monais::<Flex, 3, 1>("doubled", Tiling::new([6]).with_overlap([0.5]), doubled);
    assert_is_monais::<Flex, 4, 2>("padded_halved", Tiling::new([4, 12]), halved);
}

#[test]
fn one_window_keeps_every_bit() {
    let input = random::<Flex, 5>([2, 1, 5, 6, 7]);
    let found = Tiling::new([5, 6, 7]).with_blend(Blend::Gaussian).run(input.clone(), mirrored);
    assert_eq!(bits(&values(found)), bits(&values(mirrored(input))));
}

#[test]
fn the_result_has_the_type_and_the_precision_of_the_networks() {
    for (dtype, tolerance) in [(DType::F64, 1e-14), (DType::F16, 0.0)] {
        let input = random::<Flex, 4>([1, 2, 9, 11]).cast(dtype) / 3.0;
        let found = Tiling::new([4, 4]).with_blend(Blend::Gaussian).run(input.clone(), |x| x);
        assert_eq!(found.dtype(), dtype);
        assert!(values(found - input).iter().all(|error| error.abs() <= tolerance), "{dtype:?}");
    }
}

#[test]
fn batches_are_full_but_for_the_last_and_may_be_empty() {
    let tiling = Tiling::new([4]).with_overlap([0.5]).with_batch_size(4);
    assert_eq!(tiling.window_count([2, 1, 11]), Ok(10));
    let mut sizes = Vec::new();
    tiling.run(random::<Flex, 3>([2, 1, 11]), |x| {
        sizes.push(x.dims()[0]);
        x
    });
    assert_eq!(sizes, [4, 4, 2]);
    assert_eq!(tiling.run(random::<Flex, 3>([0, 1, 11]), |x| x).dims(), [0, 1, 11]);
}

#[test]
fn mistakes_name_their_cause() {
    use ShapeErrorKind::{EmptyAxis, InvalidOption, PastLimit, Rank};
    let good = Tiling::new([4, 4]);
    for (tiling, shape, kind, cause) in [
        (Tiling::new([4, 0]), [1, 1, 8, 8], InvalidOption, "the window is [4, 0]"),
        (good.with_overlap([0.5, 1.0]), [1, 1, 8, 8], InvalidOption, "the overlap is [0.5, 1.0]"),
        (good.with_overlap([f64::NAN; 2]), [1, 1, 8, 8], InvalidOption, "the overlap is [NaN"),
        (good.with_batch_size(0), [1, 1, 8, 8], InvalidOption, "the batch size is 0"),
        (good, [1, 1, 0, 8], EmptyAxis, "no axis may be empty"),
        (Tiling::new([usize::MAX; 2]), [1, 1, 8, 8], PastLimit, "the window would have"),
    ] {
        let error = tiling.window_count(shape).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
        assert_eq!(
            panic_message(|| tiling.run(random::<Flex, 4>(shape), |x| x)),
            error.to_string()
        );
    }
    assert_eq!(good.window_count([1, 8, 8]).unwrap_err().kind(), Rank);

    let twice = |x: Tensor<Flex, 4>| Tensor::cat(vec![x.clone(), x], 0);
    assert_eq!(
        panic_message(|| good.run(random::<Flex, 4>([1, 1, 8, 8]), twice)),
        "tiled: the result for 1 window(s) has shape [2, 1, 4, 4]; it must be [1, 1, 4, 4]"
    );
}
