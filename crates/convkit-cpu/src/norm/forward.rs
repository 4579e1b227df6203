//! The forward pass, given the moments.

use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output;

use super::affine::{Affine, Patterns, first};
use super::sections::{Section, Sections};
use crate::activation::{Formula, with_formula};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::Appender;
use crate::simd::Simd;

pub(crate) fn plan<S: Simd>(simd: S, norm: &Norm, context: &Context) -> AnyKernel<S::Elem> {
    Plan { simd, sections: Sections::new::<S::Elem>(context, &norm.geometry) }.erased()
}

struct Plan<S> {
    simd: S,
    sections: Sections,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Norm;

    fn name(&self) -> &'static str {
        self.sections.name()
    }

    fn scratch_bytes(&self) -> usize {
        self.sections.scratch_bytes(0, size_of::<f64>())
    }

    fn run(&self, inputs: NormInputs<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let affine = Affine::new(&self.sections.geometry, inputs);
        let output = self.sections.map(|section, patterns, stretch| {
            self.normalise(&affine, inputs.input, section, patterns, stretch)
        });
        Output { output }
    }
}

impl<S: Simd> Plan<S> {
    fn normalise(
        &self,
        affine: &Affine<S::Elem>,
        input: &[S::Elem],
        section: &Section,
        [means, scales, betas, results]: [&mut [S::Elem]; 4],
        stretch: &mut Appender<S::Elem>,
    ) {
        let sections = &self.sections;
        self.simd.vectorize(
            #[inline(always)]
            || {
                let patterns = affine.spread(sections, section, [means, scales, betas]);
                for piece in input[section.values.clone()].chunks(sections.piece) {
                    let results = &mut results[..piece.len()];
                    with_formula!(sections.geometry.activation(), |formula| normalise_piece(
                        formula, piece, patterns, results
                    ));
                    stretch.push::<S>(results);
                }
            },
        );
    }
}

#[inline(always)]
fn normalise_piece<T: Float>(
    formula: impl Formula<T>,
    input: &[T],
    [means, scales, betas]: Patterns<T>,
    results: &mut [T],
) {
    let [input, means, scales, betas] = first(results.len(), [input, means, scales, betas]);
    for (i, result) in results.iter_mut().enumerate() {
        *result = formula.value((input[i] - means[i]) * scales[i] + betas[i]);
    }
}
