//! Random operands of any operation, and its right results.

use convkit_geometry::norm::Sets;
use convkit_geometry::winograd::Tile;
use convkit_geometry::{Activation, Op};
use fastrand::Rng;

use crate::{columns, conv, norm, random_values, relative_error, row, sparse};

/// An operation to check.
#[derive(Clone)]
pub struct Sample {
    /// What to compute.
    pub op: Op,
    /// As `op` lists them. f32 holds them exactly.
    pub operands: Vec<Vec<f64>>,
    /// The results.
    pub expected: Vec<Vec<f64>>,
}

impl Sample {
    /// Draws the operands, and half the time a bias.
    pub fn new(rng: &mut Rng, op: Op) -> Self {
        let (lens, bias) = op.operand_lens();
        let lens: Vec<usize> = lens.into_iter().chain(bias.filter(|_| rng.bool())).collect();
        let mut sample = Self { op, operands: Vec::new(), expected: Vec::new() };
        // Errors are relative to the largest value, which says nothing if a few sums all cancel.
        for _ in 0..20 {
            sample.operands = lens.iter().map(|&len| random_values(rng, len)).collect();
            sample.make_consistent();
            sample.expected = compute(&sample.op, &sample.slices());
            let cancelled = |values: &Vec<f64>| {
                values.iter().any(|&value| value != 0.0)
                    && values.iter().all(|value| value.abs() < 0.25)
            };
            if !sample.expected.iter().any(cancelled) {
                break;
            }
        }
        sample
    }

    /// With every operand at `value`, which is the worst case for the rounding of a sum.
    pub fn constant(op: Op, value: f32) -> Self {
        let (lens, bias) = op.operand_lens();
        let operands = lens.into_iter().chain(bias).map(|len| vec![value.into(); len]).collect();
        let mut sample = Self { op, operands, expected: Vec::new() };
        sample.make_consistent();
        sample.expected = compute(&sample.op, &sample.slices());
        sample
    }

    /// The error allowed in f32, relative to the largest value.
    pub fn f32_tolerance(&self) -> f64 {
        match &self.op {
            Op::Conv(geometry, _)
                if geometry.winograd().is_some_and(|tiles| tiles.contains(&Tile::Four)) =>
            {
                1e-4
            }
            _ => 1e-5,
        }
    }

    /// Panics unless `got` is within `tolerance`. `path` says who computed it.
    #[track_caller]
    pub fn assert_results(&self, got: &[Vec<f64>], tolerance: f64, path: &str) {
        assert_eq!(got.len(), self.expected.len(), "results of {:?} on {path}", self.op);
        for (index, (got, want)) in got.iter().zip(&self.expected).enumerate() {
            let error = relative_error(got, want);
            assert!(
                error <= tolerance,
                "result {index} of {:?} on {path} is off by {error:e}",
                self.op
            );
        }
    }

    fn slices(&self) -> Vec<&[f64]> {
        self.operands.iter().map(Vec::as_slice).collect()
    }

    fn make_consistent(&mut self) {
        if let Op::Norm(geometry) | Op::NormGrad(geometry, _) = &self.op {
            self.operands[3] = match geometry.sets() {
                Sets::Fixed => self.operands[3].iter().map(|value| value.abs()).collect(),
                _ => norm::moments(geometry, &self.operands[0])
                    .iter()
                    .map(|&value| (value as f32).into())
                    .collect(),
            };
        }
        // At a kink, rounding decides which slope applies.
        if let Some((grad, arguments)) = activation_arguments(&self.op, &self.slices()) {
            let near_kinks =
                self.operands[grad].iter_mut().zip(arguments).filter(|(_, x)| x.abs() < 1e-4);
            near_kinks.for_each(|(grad, _)| *grad = 0.0);
        }
    }
}

/// The results of `op`.
pub fn compute(op: &Op, operands: &[&[f64]]) -> Vec<Vec<f64>> {
    let pair = || [operands[0], operands[1]];
    let bias = operands.get(2).copied();
    let four = || std::array::from_fn(|index| operands[index]);
    let activated = |activation, values: Vec<f64>| {
        values.into_iter().map(|x| activate(activation, x).0).collect()
    };
    let linear_grad = |activation, grad: &[f64]| match activation_arguments(op, operands) {
        Some((_, arguments)) => {
            grad.iter().zip(arguments).map(|(grad, x)| grad * activate(activation, x).1).collect()
        }
        None => grad.to_vec(),
    };
    vec![match op {
        Op::Conv(geometry, pass) => conv::compute(geometry, *pass, pair(), bias),
        Op::SparseConv(map, channels, pass) => sparse::conv(map, *channels, *pass, pair(), bias),
        Op::SparsePool(map, channels, pool) => sparse::pool(map, *channels, *pool, operands),
        &Op::ChannelSum([_, channels, positions]) => {
            let mut sums = vec![0.0; channels];
            operands[0]
                .iter()
                .enumerate()
                .for_each(|(at, value)| sums[at / positions % channels] += value);
            sums
        }
        Op::Row(geometry) => {
            activated(geometry.activation(), row::linear(geometry, operands[0], operands[1], bias))
        }
        Op::RowGrad(geometry, wanted) => {
            let unread = vec![0.0; geometry.input_shape().iter().product()];
            let input = operands.get(2).copied().unwrap_or(&unread);
            let grad = linear_grad(geometry.activation(), operands[0]);
            let [input, parameters] = row::gradients(geometry, input, operands[1], &grad);
            return wanted.pick(input, parameters);
        }
        Op::Unfold(geometry) => columns::compute(geometry, false, operands[0]),
        Op::Fold(geometry) => columns::compute(geometry, true, operands[0]),
        Op::Moments(geometry) => norm::moments(geometry, operands[0]),
        Op::Norm(geometry) => activated(geometry.activation(), norm::linear(geometry, four())),
        Op::NormGrad(geometry, wanted) => {
            let [input, parameters] =
                norm::gradients(geometry, four(), &linear_grad(geometry.activation(), operands[4]));
            return wanted.pick(input, parameters);
        }
    }]
}

/// For a backward pass through an activation: which operand is the gradient, and what was activated.
fn activation_arguments(op: &Op, operands: &[&[f64]]) -> Option<(usize, Vec<f64>)> {
    match op {
        Op::RowGrad(geometry, _) if geometry.activation() != Activation::Identity => {
            Some((0, row::linear(geometry, operands[2], operands[1], operands.get(3).copied())))
        }
        Op::NormGrad(geometry, _) if geometry.activation() != Activation::Identity => {
            Some((4, norm::linear(geometry, std::array::from_fn(|index| operands[index]))))
        }
        _ => None,
    }
}

/// The value and the slope.
fn activate(activation: Activation, x: f64) -> (f64, f64) {
    match activation {
        Activation::Relu if x <= 0.0 => (0.0, 0.0),
        Activation::LeakyRelu(slope) if x <= 0.0 => (slope * x, slope),
        Activation::Silu => {
            let denominator = 1.0 + (-x).exp();
            (x / denominator, (denominator + x * (-x).exp()) / denominator.powi(2))
        }
        _ => (x, 1.0),
    }
}
