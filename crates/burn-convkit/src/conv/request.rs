//! The options of a convolution, with its direction and its number of axes erased.

use convkit_geometry::conv::{ConvGeometry, ConvRequest};
use convkit_geometry::plan::Choices;
use convkit_geometry::{Padding, ShapeError, Window};

use super::algorithm::Algorithm;

/// What `ConvOptions` and `ConvTransposeOptions` both become.
pub(crate) struct Request {
    pub shapes: ConvRequest,
    pub algorithm: Algorithm,
}

impl Request {
    /// The name that errors carry.
    pub(crate) fn name(&self) -> &'static str {
        self.shapes.operator
    }

    pub(crate) fn is_transposed(&self) -> bool {
        self.shapes.output_padding.is_some()
    }

    /// Checks the shapes, and settles the algorithm. The `choices` say what `Auto` means.
    pub(crate) fn geometry(
        &self,
        choices: Choices,
        input: &[usize],
        weight: &[usize],
        bias: Option<usize>,
    ) -> Result<ConvGeometry, ShapeError> {
        let geometry = self.shapes.geometry(input, weight, bias)?;
        self.algorithm.apply(choices, geometry).map_err(|problem| problem.of(self.name()))
    }

    pub(crate) fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
        weight: &[usize],
    ) -> Result<[usize; D], ShapeError> {
        let geometry = self.geometry(Choices::DIRECT, &input, weight, None)?;
        let shape = geometry.result_shape(self.shapes.pass());
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    /// Checks all that is known before there is an input, and returns the weight's shape.
    pub(crate) fn weight_shape(
        &self,
        channels: [usize; 2],
        kernel: &[usize],
    ) -> Result<Vec<usize>, ShapeError> {
        let weight = self.shapes.weight_shape(channels, kernel)?;
        // Only the windows decide whether an algorithm applies, so any input that fits will do.
        let pad = |&window: &Window| Window { padding: Padding::Same, ..window };
        let windows = self.shapes.windows.iter().map(pad).collect();
        let padded = Self { shapes: ConvRequest { windows, ..self.shapes.clone() }, ..*self };
        let [channels_in, _] = channels;
        let one_position = [vec![channels_in], vec![1; kernel.len()]].concat();
        padded.geometry(Choices::DIRECT, &one_position, &weight, None)?;
        Ok(weight)
    }
}
