//! Where a product finds its operands. The host fills these in, and kernels receive them as scalars.
//!
//! Arithmetic on them wraps, so a negative number is stored as its two's complement.

use cubecl::prelude::*;

/// Declares a struct that is passed to kernels field by field.
macro_rules! kernel_argument {
    ($(#[$doc:meta])* $name:ident as $launch:ident { $($(#[$field_doc:meta])* $field:ident: $type:ident,)+ }) => {
        $(#[$doc])*
        #[derive(CubeType, CubeLaunch, Clone, Copy)]
        pub(crate) struct $name {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $name {
            pub(crate) fn arg<R: Runtime>(self) -> $launch<R> {
                $launch::new($(kernel_argument!(@field $type, self.$field)),+)
            }
        }
    };
    (@field u32, $value:expr) => { $value };
    (@field $type:ident, $value:expr) => { $value.arg() };
}

kernel_argument! {
    /// A number for the channel or batch item, and one for each spatial axis.
    Quad as QuadLaunch {
        outer: u32,
        z: u32,
        y: u32,
        x: u32,
    }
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

impl Quad {
    pub(crate) fn new(outer: usize, [z, y, x]: [usize; 3]) -> Self {
        Self { outer: outer as u32, z: z as u32, y: y as u32, x: x as u32 }
    }

    fn digits(self) -> [usize; 4] {
        [self.outer, self.z, self.y, self.x].map(|digit| digit as usize)
    }

    pub(super) fn volume(self) -> usize {
        self.digits().into_iter().fold(1, usize::saturating_mul)
    }

    fn every(self, steps: Self) -> [usize; 4] {
        std::array::from_fn(|digit| self.digits()[digit].div_ceil(steps.digits()[digit]))
    }
}

impl Walk {
    /// Over row-major spatial axes.
    pub(crate) fn dense(lens: Quad, outer_pitch: usize, steps: Quad) -> Self {
        Self {
            lens,
            pitches: Quad { outer: outer_pitch as u32, z: lens.y * lens.x, y: lens.x, x: 1 },
            steps,
        }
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
    /// Columns of the widest phase.
    pub(super) fn phase_columns(&self) -> usize {
        self.columns.lens.every(self.phases.strides).iter().product()
    }

    /// The depth of the deepest phase, digit by digit.
    pub(super) fn phase_terms(&self) -> [usize; 4] {
        self.depth.lens.every(self.phases.tap_steps)
    }
}
