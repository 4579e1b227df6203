//! Reorders a weight, so that neighbouring units read neighbouring entries.

use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};

impl<R: Runtime> Gpu<R> {
    /// `[.., rows, columns]` to `[.., columns, rows]`.
    pub(crate) fn transposed(&self, matrices: &Buffer, [rows, columns]: [usize; 2]) -> Buffer {
        let result = self.empty(matrices.len(), self.element);
        let grid = cubes_for(result.len());
        let rows = rows as u32;
        let columns = columns as u32;
        transpose::launch(
            &self.client,
            grid,
            units(),
            matrices.arg(),
            result.arg(),
            rows,
            columns,
            self.element,
        );
        result
    }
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
