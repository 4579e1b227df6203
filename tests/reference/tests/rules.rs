//! Every operator's gradient rule, run on the reference and without Burn.

use std::cell::Cell;
use std::collections::BTreeSet;

use convkit_geometry::norm::{Moments, Norm, Sets};
use convkit_geometry::operator::{Engine, Kind, Named, Operand, Operands, Spec};
use convkit_geometry::{Op, Rule, RunsAny, Source};
use convkit_reference::{Family, Rng, Sample, compute, for_every_family, random_values};

/// Drawn from each family.
const GEOMETRIES: usize = 24;
/// Of a finite difference.
const STEP: f64 = 1e-6;
/// Relative to the sum of the sizes of a slope's terms.
const TOLERANCE: f64 = 1e-7;

type Values = Named<Vec<f64>>;

/// Something that a backward pass holds or does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    /// Keeping the operand of this name.
    Saved(&'static str),
    /// Running an operator. The number is its place in the pass.
    Run(usize, &'static str),
}

/// Values, and all that went into them.
#[derive(Clone)]
struct Traced<T> {
    values: Vec<T>,
    costs: BTreeSet<Cost>,
}

/// Runs operators by their definitions.
#[derive(Default)]
struct Reference {
    runs: Cell<usize>,
}

impl Engine for Reference {
    type Float = Traced<f64>;
    type Index = Traced<i32>;
}

type Tensor = Operand<Traced<f64>, Traced<i32>>;

impl RunsAny for Reference {
    fn run_any(&self, op: &Op, inputs: Named<Tensor>) -> Named<Tensor> {
        let given = inputs.as_ref().map(|_, input| (is_index(input), untraced(input).len()));
        let declared = op.inputs().map(|_, spec| (spec.kind == Kind::Index, spec.len()));
        assert_eq!(given, declared, "the inputs of {op}");

        let mut costs: BTreeSet<Cost> = inputs.values().flat_map(costs_of).collect();
        costs.insert(Cost::Run(self.runs.replace(self.runs.get() + 1), op.name()));
        let outputs = compute(op, &inputs.as_ref().map(|_, input| untraced(input)));
        op.outputs().map(|name, spec| traced(&spec, &outputs[name], costs.clone()))
    }
}

fn traced(spec: &Spec, values: &[f64], costs: BTreeSet<Cost>) -> Tensor {
    match spec.kind {
        Kind::Element | Kind::Wide => Operand::Float(Traced { values: values.into(), costs }),
        Kind::Index => {
            let values = values.iter().map(|&index| index as i32).collect();
            Operand::Index(Traced { values, costs })
        }
    }
}

fn untraced(tensor: &Tensor) -> Vec<f64> {
    match tensor {
        Operand::Float(floats) => floats.values.clone(),
        Operand::Index(indices) => indices.values.iter().copied().map(f64::from).collect(),
    }
}

fn costs_of(tensor: &Tensor) -> BTreeSet<Cost> {
    tensor.as_ref().map(|floats| &floats.costs, |indices| &indices.costs).into_inner().clone()
}

fn is_index(tensor: &Tensor) -> bool {
    matches!(tensor, Operand::Index(_))
}

/// The forward pass of an operator that has a rule.
struct Step {
    rule: Rule,
    op: Op,
    inputs: Values,
    outputs: Values,
}

impl Step {
    fn of(sample: Sample) -> Option<Self> {
        let rule = sample.op.rule()?;
        let op = rule.forward();
        assert_eq!(op.inputs(), sample.op.inputs(), "training changes the inputs of {op}");
        let trained = compute(&op, &sample.inputs);
        assert!(first(&trained) == first(&sample.expected), "training changes the output of {op}");

        let inputs = with_own_moments(&op, sample.inputs);
        Some(Self { outputs: compute(&op, &inputs), rule, op, inputs })
    }

    /// The inputs that can have a gradient.
    fn variables(&self) -> Vec<&'static str> {
        let is_moment = |name| matches!(name, "mean" | "variance");
        let floats = self.op.inputs().into_iter().filter(|(_, spec)| spec.kind != Kind::Index);
        floats.map(|(name, _)| name).filter(|name| !is_moment(*name)).collect()
    }

    /// The output after one input has moved by `distance` along `direction`.
    fn moved(&self, name: &str, direction: &[f64], distance: f64) -> Vec<f64> {
        let mut inputs = self.inputs.clone();
        for (value, along) in inputs[name].iter_mut().zip(direction) {
            *value += distance * along;
        }
        first(&compute(&self.op, &with_own_moments(&self.op, inputs))).into()
    }

    fn saved(&self, wanted: &[&str]) -> Operands<Traced<f64>, Traced<i32>> {
        self.rule.saved(wanted).map(|slot, source| {
            let (spec, values) = match source.into_inner() {
                Source::Input(name) => (&self.op.inputs()[name], &self.inputs[name]),
                Source::Output(name) => (&self.op.outputs()[name], &self.outputs[name]),
            };
            traced(spec, values, [Cost::Saved(slot)].into())
        })
    }

    fn backward(&self, engine: &Reference, wanted: &[&str], grad: &[f64]) -> Named<Traced<f64>> {
        let grad = Traced { values: grad.into(), costs: BTreeSet::new() };
        self.rule.backward(engine, wanted, self.saved(wanted), grad)
    }
}

/// Only this output has a gradient.
fn first(outputs: &Values) -> &[f64] {
    outputs.values().next().expect("an output")
}

/// A norm's rule counts the input's effect on its moments, so they must follow the input.
fn with_own_moments(op: &Op, mut inputs: Values) -> Values {
    if let Op::Norm(Norm { geometry, .. }) = op
        && geometry.sets() != Sets::Fixed
    {
        for (name, moment) in compute(&Moments { geometry: geometry.clone() }.into(), &inputs) {
            inputs[name] = moment;
        }
    }
    inputs
}

fn ops(family: Family) -> Vec<Op> {
    let mut rng = Rng::with_seed(1);
    (0..GEOMETRIES).flat_map(|_| family.random(&mut rng)).collect()
}

fn steps(family: Family) -> impl Iterator<Item = Step> {
    let mut rng = Rng::with_seed(2);
    ops(family).into_iter().filter_map(move |op| Step::of(Sample::new(&mut rng, op)))
}

/// All but the empty one.
fn subsets(names: &[&'static str]) -> Vec<Vec<&'static str>> {
    let subset = |mask: usize| {
        let members = (0..names.len()).filter(move |bit| mask >> bit & 1 == 1);
        members.map(|bit| names[bit]).collect()
    };
    (1..1 << names.len()).map(subset).collect()
}

/// How each output changes as one input moves in a random direction.
struct Difference {
    direction: Vec<f64>,
    /// Each output's slope, unless the step crosses a kink.
    slopes: Vec<Option<f64>>,
}

impl Difference {
    fn draw(rng: &mut Rng, step: &Step, name: &str) -> Self {
        let direction = random_values(rng, step.inputs[name].len());
        let ahead = step.moved(name, &direction, STEP);
        let behind = step.moved(name, &direction, -STEP);
        let here = first(&step.outputs);
        let slope = |at: usize| {
            let bend = (ahead[at] + behind[at] - 2.0 * here[at]) / STEP;
            (bend.abs() < 1e-3).then(|| (ahead[at] - behind[at]) / (2.0 * STEP))
        };
        let slopes: Vec<_> = (0..here.len()).map(slope).collect();
        let kinks = slopes.iter().filter(|slope| slope.is_none()).count();
        assert!(kinks <= 1 + slopes.len() / 2, "{:?} is not smooth in its {name}", step.op);
        Self { direction, slopes }
    }

    /// How far `input_grad` is from explaining the change of the outputs, weighted by `grad`.
    fn error(&self, grad: &[f64], input_grad: &[f64]) -> f64 {
        assert_eq!(input_grad.len(), self.direction.len());
        let measured = grad.iter().zip(&self.slopes).map(|(g, slope)| g * slope.unwrap_or(0.0));
        let predicted = input_grad.iter().zip(&self.direction).map(|(g, along)| g * along);
        let size: f64 = measured.clone().map(f64::abs).sum();
        (measured.sum::<f64>() - predicted.sum::<f64>()).abs() / size.max(1.0)
    }
}

fn gradients_match_finite_differences(family: Family) {
    let mut rng = Rng::with_seed(3);
    let mut checked = 0;
    for step in steps(family) {
        let variables = step.variables();
        let differences: Named<_> =
            variables.iter().map(|&name| (name, Difference::draw(&mut rng, &step, name))).collect();
        let mut grad = random_values(&mut rng, first(&step.outputs).len());
        for (at, grad) in grad.iter_mut().enumerate() {
            if differences.values().any(|difference| difference.slopes[at].is_none()) {
                *grad = 0.0;
            }
        }
        checked += usize::from(grad.iter().any(|&grad| grad != 0.0));

        for wanted in subsets(&variables) {
            let grads = step.backward(&Reference::default(), &wanted, &grad);
            assert!(grads.iter().map(|(name, _)| name).eq(wanted.clone()), "{:?}", step.op);
            for (name, input_grad) in grads {
                let error = differences[name].error(&grad, &input_grad.values);
                assert!(
                    error <= TOLERANCE,
                    "among {wanted:?}, the gradient of the {name} of {:?} is off by {error:e}",
                    step.op
                );
            }
        }
    }
    assert!(checked >= GEOMETRIES / 2, "only {checked} steps had a gradient to check");
}

fn all_that_is_saved_or_run_serves_a_wanted_gradient(family: Family) {
    for step in steps(family) {
        let grad = vec![1.0; first(&step.outputs).len()];
        for wanted in subsets(&step.variables()) {
            let engine = Reference::default();
            let grads = step.backward(&engine, &wanted, &grad);
            let used: BTreeSet<Cost> = grads.into_iter().flat_map(|(_, grad)| grad.costs).collect();
            for (slot, _) in step.rule.saved(&wanted) {
                assert!(
                    used.contains(&Cost::Saved(slot)),
                    "{} saves its {slot}, which the gradients of {wanted:?} do not read",
                    step.op
                );
            }
            let useful = used.iter().filter(|cost| matches!(cost, Cost::Run(..))).count();
            assert_eq!(engine.runs.get(), useful, "{} needs only {used:?} for {wanted:?}", step.op);
        }
    }
}

for_every_family!(
    gradients_match_finite_differences,
    all_that_is_saved_or_run_serves_a_wanted_gradient,
);

/// The tests of every backend draw from the families, so an operator in none would go untested.
#[test]
fn every_operator_is_drawn_by_some_family() {
    let computing = Family::ALL.into_iter().flat_map(ops).filter(|op| !op.gives_zeros());
    let drawn: BTreeSet<&str> = computing.map(|op| op.name()).collect();
    assert_eq!(drawn, Op::NAMES.iter().copied().collect());
}

#[test]
#[should_panic(expected = "has no gradient for its mean")]
fn a_gradient_that_a_rule_lacks_is_never_dropped_silently() {
    let step = steps(Family::Norm).next().unwrap();
    step.backward(&Reference::default(), &["input", "mean"], first(&step.outputs));
}
