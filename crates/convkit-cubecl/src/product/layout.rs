//! Where a product finds its operands.

use cubecl::prelude::*;

use crate::argument::{Quad, kernel_argument};

/// Which walk moves through the image's memory in order, so that neighbouring units should follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Contiguous {
    Columns,
    Depth,
}

kernel_argument! {
    /// An index with four digits: a channel and a tap, or a batch item and a position.
    Walk as WalkLaunch {
        lens: Quad,
        /// Per digit, in the matrix for the depth and in the result for the columns.
        pitches: Quad,
        /// Per digit, in the image: elements for the outer one, coordinates for the others.
        steps: Quad,
    }
}

kernel_argument! {
    /// Elements from one group to the next.
    GroupPitches as GroupPitchesLaunch {
        matrix: u32,
        image: u32,
        result: u32,
    }
}

kernel_argument! {
    /// Splits the input gradient of a strided convolution by the position's remainder. Each phase
    /// takes every `stride`th column and every `tap_step`th tap, so no inserted zero is multiplied.
    Phases as PhasesLaunch {
        counts: Quad,
        strides: Quad,
        dilations: Quad,
        tap_steps: Quad,
    }
}

kernel_argument! {
    /// `result[row, column] = sum over depth of matrix[row, depth] * image[depth, column]` for each
    /// group. The image is read at `origin` plus the steps of both walks, and is zero outside.
    Product as ProductLaunch {
        groups: u32,
        rows: u32,
        matrix_row_pitch: u32,
        result_row_pitch: u32,
        group_pitches: GroupPitches,
        depth: Walk,
        columns: Walk,
        image_lens: Quad,
        origin: Quad,
        phases: Phases,
    }
}

impl Walk {
    /// Over row-major spatial axes.
    pub(crate) fn dense(lens: Quad, outer_pitch: usize, steps: Quad) -> Self {
        Self { lens, pitches: lens.dense_pitches(outer_pitch, 1), steps }
    }
}

impl GroupPitches {
    pub(crate) fn new(matrix: usize, image: usize, result: usize) -> Self {
        Self { matrix: matrix as u32, image: image as u32, result: result as u32 }
    }
}

impl Phases {
    pub(crate) fn single() -> Self {
        let ones = Quad::new(1, [1; 3]);
        Self { counts: ones, strides: ones, dilations: ones, tap_steps: ones }
    }
}

impl Product {
    /// Whether anything but the outer digits matters.
    pub(super) fn is_windowed(&self) -> bool {
        let spatial = |quad: Quad| [quad.z, quad.y, quad.x];
        spatial(self.origin) != [0; 3]
            || [self.depth.lens, self.columns.lens, self.image_lens].map(spatial) != [[1; 3]; 3]
    }

    /// Elements of the result.
    pub(crate) fn result_len(&self) -> usize {
        self.groups as usize * self.rows as usize * self.columns.lens.volume()
    }

    /// Columns of the widest phase.
    pub(super) fn phase_columns(&self) -> usize {
        self.columns.lens.every(self.phases.strides).iter().product()
    }

    /// The depth of the deepest phase, digit by digit.
    pub(super) fn phase_terms(&self) -> [usize; 4] {
        self.depth.lens.every(self.phases.tap_steps)
    }
}
