//! The CPU kernels that only the wrapper uses.

use std::sync::Arc;

use convkit_cpu::strided::{Function, Strided, View};
use convkit_cpu::{Context, HalfType, Isa, Stored, Values, WeightMemory, kept_weight};
use convkit_geometry::conv::Conv;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, random_values};

/// Every instruction set, on one thread and with the smallest tensors shared among three.
fn contexts() -> impl Iterator<Item = Context> {
    Isa::available().flat_map(|isa| {
        [1, 3].map(|threads| {
            let mut context = Context { isa, threads, audit: true, ..Context::current() };
            context.tuning.work_per_thread = 1.0;
            context
        })
    })
}

/// A tensor whose axes lie in any order, some of them broadcast, sliced or stepped through.
struct Tensor {
    values: Vec<f32>,
    shape: Vec<usize>,
    strides: Vec<usize>,
}

impl Tensor {
    fn random(rng: &mut Rng, shape: &[usize]) -> Self {
        let mut order: Vec<_> = (0..shape.len()).rev().collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let mut strides = vec![0; shape.len()];
        let mut len = if rng.usize(..6) == 0 { rng.usize(2..4) } else { 1 };
        for axis in order {
            if rng.usize(..4) > 0 {
                strides[axis] = len;
                len *= shape[axis] + usize::from(rng.usize(..4) == 0);
            }
        }
        // Eighths are exact in a half type, and so are their differences.
        let values = (0..len).map(|_| f32::from(rng.i8(..)) / 8.0).collect();
        Self { values, shape: shape.to_vec(), strides }
    }

    fn view<'a>(&self, values: Values<'a, f32>) -> View<'a, f32> {
        View::new(values, &self.shape, &self.strides)
    }

    fn elements(&self) -> Vec<f32> {
        let mut offsets = vec![0];
        for (&len, &stride) in self.shape.iter().zip(&self.strides) {
            let along = |start: usize| (0..len).map(move |at| start + at * stride);
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        offsets.into_iter().map(|offset| self.values[offset]).collect()
    }
}

#[test]
fn a_map_pairs_the_elements_of_any_two_views() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..80 {
        let mut shape = [rng.usize(1..4), rng.usize(1..40), rng.usize(1..3), rng.usize(1..300)];
        rng.shuffle(&mut shape);
        let [x, y] = [(); 2].map(|()| Tensor::random(&mut rng, &shape));
        let want: Vec<_> = x.elements().iter().zip(y.elements()).map(|(x, y)| x - y).collect();
        let [xs, ys] = [&x, &y].map(|tensor| tensor.view(Values::Full(&tensor.values)));
        let half = HalfType::F16;
        let [x_bits, y_bits] = [&x, &y].map(|tensor| half.narrowed(&tensor.values));
        let halves = [x.view(Values::Half(half, &x_bits)), y.view(Values::Half(half, &y_bits))];
        for context in contexts() {
            let case = format!("{shape:?} by {:?} and {:?}", x.strides, y.strides);
            let full = f32::map(&context, Function::Subtract, &xs, &ys);
            assert!(full == Stored::Full(want.clone()), "{case}");
            let mut in_place = x.elements();
            f32::map_in_place(&context, Function::Subtract, &mut in_place, &ys);
            assert!(in_place == want, "{case}");
            let narrow = f32::map(&context, Function::Subtract, &halves[0], &halves[1]);
            assert!(narrow == Stored::Half(half, half.narrowed(&want)), "{case}");
        }
    }
}

#[test]
fn sums_along_any_axis_have_the_same_bits_on_any_threads() {
    let mut rng = Rng::with_seed(2);
    for [outer, terms, inner] in [[5, 7, 1], [3, 2100, 1], [4, 3, 7], [2, 150, 1100], [90, 2, 49]] {
        let values = random_values(&mut rng, outer * terms * inner);
        let mean = |at: usize| {
            let first = at / inner * terms * inner + at % inner;
            (0..terms).map(|term| values[first + term * inner]).sum::<f64>() / terms as f64
        };
        let want: Vec<_> = (0..outer * inner).map(mean).collect();
        let run = |context| f64::sum(&context, Values::Full(&values), [terms, inner], terms as f64);
        let got: Vec<_> = contexts().map(run).collect();
        assert!(got.iter().all(|sums| *sums == got[0]));
        assert!(convkit_reference::relative_error(&got[0], &want) < 1e-13);
    }
}

#[test]
fn long_sums_do_not_drift() {
    let values = vec![0.1; 2 << 20];
    for layout in [[2 << 20, 1], [1 << 20, 2]] {
        let means = f32::sum(&Context::current(), Values::Full(&values), layout, layout[0] as f64);
        assert!(means.iter().all(|mean| (mean - 0.1).abs() < 1e-6), "{means:?}");
    }
}

#[test]
fn a_packed_copy_is_freed_after_its_weight() {
    let conv = Conv::plain(Shape::new(1, [2, 2], [1, 4, 4], [1, 3, 3]).geometry(), false);
    let call = |weight: &Arc<f32>| {
        let owner = Arc::downgrade(weight);
        let memory = WeightMemory { owner, address: Arc::as_ptr(weight).addr() };
        kept_weight::<f32>(memory, &conv, &Context::current())
    };
    let [weight, other] = [1.0, 2.0].map(Arc::new);
    assert!(call(&weight).is_none());
    let packed = Arc::downgrade(&call(&weight).unwrap());
    assert_eq!(packed.strong_count(), 1);
    drop(weight);
    call(&other);
    assert_eq!(packed.strong_count(), 0);
}
