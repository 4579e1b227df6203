//! Joining tensors.

use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ops::cat;
use burn_convkit::{ConvkitBackend, generic};

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

/// The parts of `whole` along axis 1, in reverse.
fn reversed_parts<B: Backend>(whole: Tensor<B, 3>, len: usize) -> Vec<Tensor<B, 3>> {
    whole.split(len, 1).into_iter().rev().collect()
}

fn any_number_of_parts_gives_burns_result<B: ConvkitBackend>() {
    // These cut 19 channels into 1, 2, 7 and 19 parts.
    for len in [19, 10, 3, 1] {
        let shape = [2, 19, 5];
        let want = output_and_grad::<B, _>(shape, |x| Tensor::cat(reversed_parts(x, len), 1));
        for function in [cat::<Autodiff<B>, 3>, generic::cat] {
            let got = output_and_grad::<B, _>(shape, |x| function(reversed_parts(x, len), 1));
            assert_each_close(&got, &want);
        }
    }
}

fn an_empty_part_stays_in_the_graph<B: ConvkitBackend>() {
    let filled = random::<Autodiff<B>, 2>([3, 4]).require_grad();
    let empty = Tensor::<Autodiff<B>, 2>::empty([0, 4], &Default::default()).require_grad();
    let joined = cat(vec![empty.clone(), filled.clone()], 0);
    assert_eq!(values(joined.clone()), values(filled.clone()));
    let grads = joined.sum().backward();
    assert_eq!(values(filled.grad(&grads).unwrap()), [1.0; 12]);
    assert_eq!(empty.grad(&grads).unwrap().dims(), [0, 4]);
}

fn only_a_tracked_part_has_its_gradient_cut_out<B: ConvkitBackend>() {
    let plans = plans_on(&[&[3, 13, 61]], || {
        output_and_grad::<B, _>([3, 6, 61], |x| cat(vec![random([3, 7, 61]), x], 1));
    });
    assert_own_kernels::<B>(&plans, &["Cat", "CatGrad"]);
}

on_every_backend!(
    any_number_of_parts_gives_burns_result,
    an_empty_part_stays_in_the_graph,
    only_a_tracked_part_has_its_gradient_cut_out,
);

#[test]
fn parts_that_do_not_fit_together_are_refused() {
    let refusal = |parts: Vec<Tensor<Flex, 2>>, axis| panic_message(|| cat(parts, axis));
    assert_eq!(refusal(vec![], 0), "cat: there are no parts; there must be at least 1");
    assert_eq!(
        refusal(vec![random([4, 3])], 2),
        "cat: part 0 has shape [4, 3], and so no axis 2; the axis must be below 2"
    );
    assert_eq!(
        refusal(vec![random([4, 3]), random([5, 3])], 1),
        "cat: part 1 has shape [5, 3], but part 0 has [4, 3]; they may differ only along axis 1"
    );
    assert_eq!(
        refusal(vec![random([4, 3]), random([4, 3]).cast(DType::F64)], 1),
        "cat: the input is f32 but the part 1 is f64; cast one to the other's type"
    );
}
