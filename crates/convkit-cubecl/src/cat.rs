//! Joining tensors, and cutting a gradient apart again. A unit copies a few values.

use convkit_geometry::cat::{Cat, CatGrad, CatInputs};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::argument::kernel_argument;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::grid::units;
use crate::kernel::Kernel;
use crate::streaming::{UNIT_VALUES, cubes_for_values, own_values, store_own, value_number};
use crate::wide_divisor::{WideDivisor, div_rem};

const NAME: &str = "Copy";

kernel_argument! {
    /// A part fills `len` columns of the whole, from `start` on.
    Columns as ColumnsLaunch {
        start: u32,
        len: WideDivisor,
        pitch: u32,
    }
}

impl Columns {
    /// Of a `part` that is not empty.
    fn of(cat: &Cat, part: usize) -> Self {
        let [_, pitch] = cat.layout();
        let columns = cat.columns(part);
        Self {
            start: columns.start as u32,
            len: WideDivisor::new(columns.len()),
            pitch: pitch as u32,
        }
    }
}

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
        for (number, part) in inputs.parts().enumerate().filter(|(_, part)| part.len() > 0) {
            place_part::launch(
                &gpu.client,
                cubes_for_values(part.len()),
                units(),
                part.arg(),
                output.arg(),
                Columns::of(&self.0, number).arg(),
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
        if output.len() == 0 {
            return;
        }
        cut_part::launch(
            &gpu.client,
            cubes_for_values(output.len()),
            units(),
            input.arg(),
            output.arg(),
            Columns::of(cat, *part).arg(),
            gpu.element,
        );
    }
}

/// Where value `at` of a part is in the whole.
#[cube]
fn in_whole(at: u32, columns: Columns) -> usize {
    let (row, column) = div_rem(at, columns.len);
    (row * columns.pitch + columns.start + column) as usize
}

#[cube(launch)]
fn place_part<E: Float>(
    part: &Array<E>,
    whole: &mut Array<E>,
    columns: Columns,
    #[define(E)] _type: StorageType,
) {
    let values = own_values::<E>(part);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        if (value_number(turn) as usize) < part.len() {
            whole[in_whole(value_number(turn), columns)] = values[turn];
        }
    }
}

#[cube(launch)]
fn cut_part<E: Float>(
    whole: &Array<E>,
    part: &mut Array<E>,
    columns: Columns,
    #[define(E)] _type: StorageType,
) {
    let mut values = Array::<E>::new(UNIT_VALUES);
    #[unroll]
    for turn in 0..UNIT_VALUES {
        values[turn] = whole[in_whole(value_number(turn).min(part.len() as u32 - 1), columns)];
    }
    #[unroll]
    for turn in 0..UNIT_VALUES {
        store_own::<E>(part, turn, values[turn]);
    }
}
