//! The forward pass, given the moments.

use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output;

use super::affine::{Affine, Patterns, first};
use super::sections::{Section, Sections};
use crate::activation::{Formula, with_formula};
use crate::context::Context;
use crate::copy::{add_row, gather};
use crate::kernel::{AnyKernel, Kernel};
use crate::output::Appender;
use crate::parts::parts;
use crate::simd::Simd;

pub(in crate::norm) fn plan<S: Simd>(
    simd: S,
    norm: &Norm,
    context: &Context,
) -> AnyKernel<S::Elem> {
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
            self.normalise(&affine, inputs, section, patterns, stretch)
        });
        Output { output }
    }
}

impl<S: Simd> Plan<S> {
    fn normalise(
        &self,
        affine: &Affine<S::Elem>,
        inputs: NormInputs<&[S::Elem]>,
        section: &Section,
        [means, scales, betas, shifts, results]: [&mut [S::Elem]; 5],
        stretch: &mut Appender<S::Elem>,
    ) {
        let sections = &self.sections;
        self.simd.vectorize(
            #[inline(always)]
            || {
                let patterns = affine.spread(sections, section, [means, scales, betas]);
                for piece in parts(section.values.clone(), sections.piece) {
                    let mut patterns = patterns;
                    if let Some(residual) = inputs.residual {
                        gather(self.simd, &mut shifts[..piece.len()], &residual[piece.start..], 1);
                        add_row(self.simd, shifts, &patterns[2][..piece.len()], 1);
                        patterns[2] = shifts;
                    }
                    let results = &mut results[..piece.len()];
                    with_formula!(
                        sections.geometry.activation(),
                        normalise_piece(self.simd, &inputs.input[piece], patterns, results)
                    );
                    stretch.stream::<S>(results);
                }
            },
        );
    }
}

#[inline(always)]
fn normalise_piece<S: Simd>(
    formula: impl Formula<S>,
    _: S,
    input: &[S::Elem],
    [means, scales, shifts]: Patterns<S::Elem>,
    results: &mut [S::Elem],
) {
    let [input, means, scales, shifts] = first(results.len(), [input, means, scales, shifts]);
    for (i, result) in results.iter_mut().enumerate() {
        *result = formula.value((input[i] - means[i]) * scales[i] + shifts[i]);
    }
}
