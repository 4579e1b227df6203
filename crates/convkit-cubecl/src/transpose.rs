//! Reorders a weight, so that neighbouring units read neighbouring entries.

use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};

/// `[.., rows, columns]` to `[.., columns, rows]`.
pub(crate) fn transposed<R: Runtime>(
    gpu: &Gpu<R>,
    matrices: &Buffer,
    [rows, columns]: [usize; 2],
) -> Buffer {
    let result = gpu.empty(matrices.len(), matrices.element());
    transpose::launch(
        &gpu.client,
        cubes_for(result.len()),
        units(),
        matrices.arg(),
        result.arg(),
        rows as u32,
        columns as u32,
        matrices.element(),
    );
    result
}

#[cube(launch)]
fn transpose<E: Float>(
    matrices: &Array<E>,
    result: &mut Array<E>,
    rows: u32,
    columns: u32,
    #[define(E)] _type: StorageType,
) {
    let at = unit_number();
    if (at as usize) < result.len() {
        let matrix = at / (rows * columns);
        let column = at / rows % columns;
        let row = at % rows;
        result[at as usize] = matrices[((matrix * rows + row) * columns + column) as usize];
    }
}
