//! The table of what a normalisation does to each value, which its sums read too.

use cubecl::prelude::*;

/// Numbers in one entry of the table.
pub(crate) const AFFINE_LEN: usize = 4;

/// `(x - mean) * factor * gamma + beta`.
#[derive(CubeType)]
pub(crate) struct Affine<A: Float> {
    pub mean: A,
    pub factor: A,
    pub gamma: A,
    pub beta: A,
}

#[cube]
pub(crate) fn affine_of<A: Float>(table: &Array<A>, cell: u32) -> Affine<A> {
    let at = AFFINE_LEN * cell as usize;
    Affine::<A> {
        mean: table[at],
        factor: table[at + 1],
        gamma: table[at + 2],
        beta: table[at + 3],
    }
}
