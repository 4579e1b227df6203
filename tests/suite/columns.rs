//! Unfold and fold.

use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::{FoldConfig, UnfoldConfig};
use burn_convkit::ops::{FoldOptions, UnfoldOptions, fold, unfold};
use convkit_harness::backward_from;
use convkit_reference::Rng;
use convkit_reference::shapes::Shape;

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

fn fold_is_the_adjoint_and_the_backward_of_unfold<B: ConvkitBackend>() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..30 {
        let Shape { batch, size, kernel, stride, dilation, padding, .. } = Shape::random(&mut rng);
        let unfolder = UnfoldConfig::new(kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding)
            .init();
        let folder = FoldConfig::new(size, kernel)
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding)
            .init();
        let image = random::<Autodiff<B>, 5>([batch, 2, size[0], size[1], size[2]]).require_grad();
        let columns =
            random::<Autodiff<B>, 3>(unfolder.output_shape(image.dims()).unwrap()).require_grad();
        let (unfolded, folded): (_, Tensor<_, 5>) =
            (unfolder.forward(image.clone()), folder.forward(columns.clone()));

        let dot = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let left = dot(values(unfolded.clone()), values(columns.clone()));
        let right = dot(values(image.clone()), values(folded.clone()));
        assert!((left - right).abs() < 1e-4, "{left} {right}");
        let image_grad =
            image.grad(&backward_from(unfolded.clone(), columns.clone().inner())).unwrap();
        let columns_grad = columns.grad(&backward_from(folded.clone(), image.inner())).unwrap();
        assert_eq!((values(image_grad), values(columns_grad)), (values(folded), values(unfolded)));
    }
}

fn an_average_divides_by_the_windows_and_gives_zero_without_any<B: ConvkitBackend>() {
    let columns =
        tensor::<Autodiff<B>, 3>(vec![1.0, 10.0, 2.0, 20.0, 4.0, 40.0], [1, 3, 2], DType::F32)
            .require_grad();
    let line: Tensor<_, 3> =
        fold(columns.clone(), FoldOptions::new([6], [3]).with_stride([2]).with_average(true));
    assert_eq!(values(line.clone()), [1.0, 2.0, 7.0, 20.0, 40.0, 0.0]);
    assert_eq!(
        values(columns.grad(&line.sum().backward()).unwrap()),
        [1.0, 0.5, 1.0, 1.0, 0.5, 1.0]
    );
}

fn columns_may_have_an_axis_for_each_factor<B: ConvkitBackend>() {
    let options =
        FoldOptions::new([7, 6], [3, 2]).with_stride([2, 1]).with_padding([(1, 1), (0, 1)]);
    let columns = random::<Autodiff<B>, 6>([2, 3, 3, 2, 4, 6]).require_grad();
    let image: Tensor<_, 4> = fold(columns.clone(), options);
    assert_eq!(
        values(image.clone()),
        values::<_, 4>(fold(columns.clone().reshape([2, 18, 24]), options))
    );
    assert_eq!(columns.grad(&image.sum().backward()).unwrap().dims(), columns.dims());
}

fn a_nan_reaches_only_the_entries_that_hold_it<B: ConvkitBackend>() {
    let with_nan = |len: usize, at: usize| {
        (0..len).map(|index| if index == at { f64::NAN } else { 1.0 }).collect()
    };
    let nans = |values: Vec<f64>| {
        (0..values.len()).filter(|&index| values[index].is_nan()).collect::<Vec<_>>()
    };
    let columns = unfold(
        tensor::<B, 3>(with_nan(20, 0), [1, 1, 20], DType::F32),
        UnfoldOptions::new([3]).with_padding([1]),
    );
    assert_eq!(nans(values(columns)), [1, 20]);
    // The first entry belongs to the padding.
    for (at, reached) in [(0, &[][..]), (19, &[18]), (20, &[0])] {
        let columns = tensor::<B, 3>(with_nan(60, at), [1, 3, 20], DType::F32);
        assert_eq!(
            nans(values::<B, 3>(fold(
                columns,
                FoldOptions::new([20], [3]).with_padding([1]).with_average(true)
            ))),
            reached
        );
    }
}

fn both_reach_their_kernels<B: ConvkitBackend>() {
    let plans = plans_on(&[&[1, 3, 47], &[1, 15, 43]], || {
        let image = random::<Autodiff<B>, 3>([1, 3, 47]).require_grad();
        values(
            image.grad(&unfold(image.clone(), UnfoldOptions::new([5])).sum().backward()).unwrap(),
        );
    });
    assert_own_kernels::<B>(&plans, &["Unfold", "Fold"]);
}

on_every_backend!(
    fold_is_the_adjoint_and_the_backward_of_unfold,
    an_average_divides_by_the_windows_and_gives_zero_without_any,
    columns_may_have_an_axis_for_each_factor,
    a_nan_reaches_only_the_entries_that_hold_it,
    both_reach_their_kernels,
);

#[test]
fn mistakes_name_their_cause() {
    let options = FoldOptions::new([4, 5], [2, 2]);
    let refusal = |shape| {
        let message = panic_message(|| fold::<Flex, 3, 4, 2>(random(shape), options));
        assert_eq!(options.output_shape::<3, 4>(shape).unwrap_err().to_string(), message);
        message
    };
    assert_eq!(
        refusal([1, 8, 11]),
        "fold: there are 11 columns, but an image of size [4, 5] has 12 windows, [3, 4] along its axes"
    );
    assert!(refusal([1, 7, 12]).contains("7 rows, which is not a positive multiple of the 4 taps"));
    assert!(
        options
            .output_shape::<6, 4>([1, 2, 2, 2, 4, 3])
            .unwrap_err()
            .to_string()
            .ends_with("make [1, 2, 2, 2, 3, 4]")
    );
    assert!(
        options.output_shape::<3, 5>([1, 8, 12]).unwrap_err().to_string().contains("it must be 4")
    );
    let message = UnfoldOptions::new([3, 3]).output_shape([3, 8, 8]).unwrap_err().to_string();
    assert!(message.ends_with("it must be [batch, channels, height, width]"), "{message}");
    assert!(
        panic_message(|| UnfoldConfig::new([3, 3]).with_stride([2]).init())
            .contains("the stride has 1 entries")
    );
    assert!(
        panic_message(|| FoldConfig::new([2], [3]).init())
            .starts_with("fold: along width the kernel spans 3")
    );
}
