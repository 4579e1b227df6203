//! Random inputs of any operator, and its right outputs.

use convkit_geometry::conv::{Conv, ConvWeightGrad};
use convkit_geometry::norm::{Norm, NormGrad, Sets};
use convkit_geometry::operator::Named;
use convkit_geometry::row::{Row, RowGrad};
use convkit_geometry::winograd::Tile;
use convkit_geometry::{Activation, Op};
use fastrand::Rng;

use crate::activation::is_near_a_kink;
use crate::compute::compute;
use crate::ops::with_bias;
use crate::values::{random_values, relative_error};
use crate::{norm, pool, row};

/// An operator to check.
#[derive(Clone)]
pub struct Sample {
    /// What to compute.
    pub op: Op,
    /// f32 holds them exactly.
    pub inputs: Named<Vec<f64>>,
    /// The outputs.
    pub expected: Named<Vec<f64>>,
}

impl Sample {
    /// Draws the inputs, and half the time a bias.
    pub fn new(rng: &mut Rng, op: Op) -> Self {
        Self::drawn(rng, op, random_values)
    }

    /// As [`Self::new`], with inputs that f16 holds exactly.
    pub fn coarse(rng: &mut Rng, op: Op) -> Self {
        Self::drawn(rng, op, |rng, len| {
            random_values(rng, len).iter().map(|value| (value * 512.0).floor() / 512.0).collect()
        })
    }

    fn drawn(rng: &mut Rng, op: Op, values: fn(&mut Rng, usize) -> Vec<f64>) -> Self {
        let op = with_bias(op, rng.bool());
        let mut draw = || Self::of(op.clone(), |len| values(rng, len));
        // Errors are relative to the largest value, which says nothing if a few sums all cancel.
        let mut sample = draw();
        for _ in 0..20 {
            if !sample.expected.values().any(|values| is_cancelled(values)) {
                break;
            }
            sample = draw();
        }
        sample
    }

    /// With every input at `value`, which is the worst case for the rounding of a sum.
    pub fn constant(op: Op, value: f32) -> Self {
        // Equal values have no variance for an error to be relative to, so moments get two values.
        let levels = if matches!(op, Op::Moments(_)) { [value, 3.0 * value] } else { [value; 2] };
        Self::of(with_bias(op, true), |len| (0..len).map(|at| levels[at / 2 % 2].into()).collect())
    }

    fn of(op: Op, mut values: impl FnMut(usize) -> Vec<f64>) -> Self {
        let mut inputs = op.inputs().map(|_, spec| values(spec.len()));
        make_consistent(&op, &mut inputs);
        Self { expected: compute(&op, &inputs), op, inputs }
    }

    /// The error allowed in f32, relative to the largest value.
    pub fn f32_tolerance(&self) -> f64 {
        match &self.op {
            Op::Conv(Conv { geometry, .. }) | Op::ConvWeightGrad(ConvWeightGrad { geometry })
                if geometry.winograd().is_some_and(|tiles| {
                    tiles.iter().any(|tile| tile.points() > Tile::Two.points())
                }) =>
            {
                1e-4
            }
            _ => 1e-5,
        }
    }

    /// Panics unless `got` is within `tolerance`. `path` says who computed it.
    #[track_caller]
    pub fn assert_results(&self, got: &Named<Vec<f64>>, tolerance: f64, path: &str) {
        let names = |outputs: &Named<Vec<f64>>| outputs.as_ref().map(|_, _| ());
        assert_eq!(names(got), names(&self.expected), "outputs of {:?} on {path}", self.op);
        for (name, want) in self.expected.iter() {
            let error = relative_error(&got[name], want);
            assert!(
                error <= tolerance,
                "the {name} of {:?} on {path} is off by {error:e}",
                self.op
            );
        }
    }
}

fn is_cancelled(values: &[f64]) -> bool {
    values.iter().any(|&value| value != 0.0) && values.iter().all(|value| value.abs() < 0.25)
}

/// Makes the inputs that depend on others agree with them.
fn make_consistent(op: &Op, inputs: &mut Named<Vec<f64>>) {
    if let Op::Norm(Norm { geometry, .. }) | Op::NormGrad(NormGrad { geometry, .. }) = op {
        for (name, own) in norm::moments(geometry, &inputs["input"]) {
            inputs[name] = match geometry.sets() {
                Sets::Fixed => inputs[name].iter().map(|value| value.abs()).collect(),
                _ => own.into_iter().map(|value| (value as f32).into()).collect(),
            };
        }
    }
    if let Op::Moments(_) | Op::NormByOwnMoments(_) = op {
        // Centred values have a mean near 0, beside which no error can be measured.
        inputs["input"].iter_mut().for_each(|value| *value = (*value as f32 + 0.5).into());
    }
    if let Op::Conv(Conv { epilogue, .. }) = op
        && epilogue.norm.is_some()
    {
        inputs["variance"].iter_mut().for_each(|value| *value = (value.abs() as f32 + 0.25).into());
    }
    if let Some((name, scale)) = scale_for_the_activation(op) {
        inputs[name].iter_mut().for_each(|value| *value *= scale);
    }
    if let Op::MaxPoolGrad(operator) = op {
        inputs["indices"] = pool::possible_indices(&operator.geometry);
    }
    // At a kink, rounding decides which slope applies.
    if let Some(arguments) = recomputed_arguments(op, inputs) {
        let near_kinks =
            inputs["grad"].iter_mut().zip(arguments).filter(|&(_, x)| is_near_a_kink(x));
        near_kinks.for_each(|(grad, _)| *grad = 0.0);
    }
}

/// A power of two for one input, which spreads an activation's arguments over the range where it
/// bends. Far beyond it, a bounded activation's error would be that of a much larger number.
fn scale_for_the_activation(op: &Op) -> Option<(&'static str, f64)> {
    let (activation, terms) = match op {
        Op::Activate(_) => return Some(("input", 8.0)),
        Op::ActivationGrad(_) => return Some(("argument", 8.0)),
        Op::Conv(Conv { geometry, epilogue, .. }) => {
            let channels = geometry.group_inputs().max(geometry.group_outputs());
            (epilogue.activation, channels * geometry.taps())
        }
        Op::Row(Row { geometry, .. }) | Op::RowGrad(RowGrad { geometry, .. }) => {
            (geometry.activation(), geometry.time().kernel)
        }
        _ => return None,
    };
    let is_bounded =
        matches!(activation, Activation::Relu6 | Activation::Sigmoid | Activation::Tanh);
    is_bounded.then(|| ("weight", 0.5f64.powi(terms.ilog2() as i32 / 2)))
}

/// What was activated, for a backward pass that computes it again.
fn recomputed_arguments(op: &Op, inputs: &Named<Vec<f64>>) -> Option<Vec<f64>> {
    match op {
        Op::RowGrad(RowGrad { geometry, .. }) if geometry.activation() != Activation::Identity => {
            Some(row::linear(geometry, inputs))
        }
        Op::NormGrad(NormGrad { geometry, .. })
            if geometry.activation() != Activation::Identity =>
        {
            Some(norm::linear(geometry, inputs))
        }
        _ => None,
    }
}
