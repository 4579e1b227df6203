//! The explicit backward of each operation, as other operations.

use burn::tensor::ops::FloatTensor;
use burn::tensor::{Slice, TensorMetadata};
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::Pool;
use convkit_geometry::{Op, Wanted};

use crate::ConvkitBackend;

/// How many of the first `count` operands of `op` get gradients. The others count as constants.
pub(crate) fn differentiable(op: &Op, count: usize) -> usize {
    match op {
        Op::SparsePool(_, _, Pool::MaxGrad)
        | Op::ChannelSum(_)
        | Op::Moments(_)
        | Op::RowGrad(..)
        | Op::NormGrad(..) => 0,
        _ => count.min(3),
    }
}

/// Whether the gradients of the `tracked` operands depend on the value of `operand`.
pub(crate) fn reads(op: &Op, tracked: &[bool], operand: usize) -> bool {
    match op {
        Op::Conv(..) | Op::SparseConv(..) => operand < 2 && tracked[1 - operand],
        Op::SparsePool(_, _, pool) => *pool == Pool::Max,
        Op::Row(geometry) => operand == 1 || wanted(tracked).reads_input(geometry),
        Op::Norm(_) => true,
        _ => false,
    }
}

/// The gradient of at least each `tracked` operand. `saved` holds the operands that [`reads`] names.
pub(crate) fn gradients<B: ConvkitBackend>(
    op: Op,
    tracked: &[bool],
    saved: Vec<Option<FloatTensor<B>>>,
    grad: FloatTensor<B>,
) -> Vec<Option<FloatTensor<B>>> {
    let one = |op: Op, operands: Vec<FloatTensor<B>>| B::convkit_run(&op, operands).pop();
    // Each pass of a convolution has the other two as its gradients.
    let bilinear = |pass: Pass, op: &dyn Fn(Pass) -> Op, bias_layout| {
        let gradient = |of: usize| match of {
            _ if !tracked[of] => None,
            2 => one(Op::ChannelSum(bias_layout), vec![grad.clone()]),
            _ => {
                let (pass, operands) = pass.gradient(of, saved[1 - of].clone()?, grad.clone());
                one(op(pass), operands.into())
            }
        };
        (0..tracked.len()).map(gradient).collect()
    };
    let kept = || saved.iter().flatten().cloned();
    match op {
        Op::Conv(geometry, pass) => {
            bilinear(pass, &|pass| Op::Conv(geometry, pass), geometry.result_layout(pass))
        }
        Op::SparseConv(map, channels, pass) => bilinear(
            pass,
            &|pass| Op::SparseConv(map.clone(), channels, pass),
            [map.output_rows(), channels[1], 1],
        ),
        Op::SparsePool(map, channels, Pool::Sum(scale)) => {
            vec![one(
                Op::SparsePool(map.reversed(), channels, Pool::Sum(scale.adjoint())),
                vec![grad],
            )]
        }
        Op::SparsePool(map, channels, _) => {
            vec![one(Op::SparsePool(map, channels, Pool::MaxGrad), kept().chain([grad]).collect())]
        }
        Op::Unfold(geometry) => vec![one(Op::Fold(geometry), vec![grad])],
        Op::Fold(geometry) => vec![one(Op::Unfold(geometry), vec![grad])],
        Op::Row(geometry) => {
            let weight = vec![geometry.channels(), 1, geometry.time().kernel];
            let operands = [1, 0, 2].into_iter().filter_map(|index| saved.get(index)?.clone());
            let op = Op::RowGrad(geometry, wanted(tracked));
            fused::<B>(&op, wanted(tracked), [grad].into_iter().chain(operands).collect(), weight)
        }
        Op::Norm(geometry) => {
            let gamma = vec![geometry.shape()[1]];
            let op = Op::NormGrad(geometry, wanted(tracked));
            fused::<B>(&op, wanted(tracked), kept().chain([grad]).collect(), gamma)
        }
        Op::ChannelSum(_) | Op::Moments(_) | Op::RowGrad(..) | Op::NormGrad(..) => Vec::new(),
    }
}

fn wanted(tracked: &[bool]) -> Wanted {
    Wanted { input: tracked[0], parameters: tracked[1..].contains(&true) }
}

/// Runs a fused backward pass, and parts the gradients of its parameters, the first of `shape`.
fn fused<B: ConvkitBackend>(
    op: &Op,
    wanted: Wanted,
    operands: Vec<FloatTensor<B>>,
    shape: Vec<usize>,
) -> Vec<Option<FloatTensor<B>>> {
    let [input, parameters] = wanted.split(B::convkit_run(op, operands));
    let Some(both) = parameters else { return vec![input] };
    let cut = shape.iter().product::<usize>();
    let end = both.shape().num_elements();
    let [first, second] =
        [0..cut, cut..end].map(|range| B::float_slice(both.clone(), &[Slice::from(range)]));
    vec![input, Some(B::float_reshape(first, shape.into())), Some(second)]
}
