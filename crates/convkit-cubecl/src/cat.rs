//! Joining tensors, and cutting a gradient apart again. A unit copies one value.

use convkit_geometry::cat::{Cat, CatGrad, CatInputs};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::kernel::Kernel;

const NAME: &str = "Copy";

#[derive(Clone, Debug)]
pub(crate) struct CatPlan(Cat);

impl Kernel for CatPlan {
    type Operator = Cat;

    fn plan(operator: &Cat, _: &Context) -> Self {
        Self(operator.clone())
    }

    fn name(&self) -> &'static str {
        NAME
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: CatInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let [_, pitch] = self.0.layout();
        for (number, part) in inputs.parts().enumerate() {
            let columns = self.0.columns(number);
            place_part::launch(
                &gpu.client,
                cubes_for(part.len()),
                units(),
                part.arg(),
                output.arg(),
                columns.start as u32,
                columns.len() as u32,
                pitch as u32,
                gpu.element,
            );
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct CatGradPlan(CatGrad);

impl Kernel for CatGradPlan {
    type Operator = CatGrad;

    fn plan(operator: &CatGrad, _: &Context) -> Self {
        Self(operator.clone())
    }

    fn name(&self) -> &'static str {
        NAME
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let CatGrad { cat, part } = &self.0;
        let [_, pitch] = cat.layout();
        let columns = cat.columns(*part);
        cut_part::launch(
            &gpu.client,
            cubes_for(output.len()),
            units(),
            input.arg(),
            output.arg(),
            columns.start as u32,
            columns.len() as u32,
            pitch as u32,
            gpu.element,
        );
    }
}

/// Where value `at` of a part is in the whole. The part fills `len` columns from `start` on.
#[cube]
fn in_whole(at: u32, start: u32, len: u32, pitch: u32) -> usize {
    (at / len * pitch + start + at % len) as usize
}

#[cube(launch)]
fn place_part<E: Float>(
    part: &Array<E>,
    whole: &mut Array<E>,
    start: u32,
    len: u32,
    pitch: u32,
    #[define(E)] _type: StorageType,
) {
    let unit = unit_number();
    if (unit as usize) < part.len() {
        whole[in_whole(unit, start, len, pitch)] = part[unit as usize];
    }
}

#[cube(launch)]
fn cut_part<E: Float>(
    whole: &Array<E>,
    part: &mut Array<E>,
    start: u32,
    len: u32,
    pitch: u32,
    #[define(E)] _type: StorageType,
) {
    let unit = unit_number();
    if (unit as usize) < part.len() {
        part[unit as usize] = whole[in_whole(unit, start, len, pitch)];
    }
}
