//! The options of a convolution, with its direction and its number of axes erased.

use convkit_geometry::conv::{ConvGeometry, ConvRequest};
use convkit_geometry::plan::Choices;
use convkit_geometry::resample::{PaddingMode, ResampleGeometry, pad};
use convkit_geometry::{Padding, ShapeError, Window};

use super::algorithm::Algorithm;

/// What `ConvOptions` and `ConvTransposeOptions` both become.
pub(crate) struct Request {
    pub shapes: ConvRequest,
    pub algorithm: Algorithm,
    pub padding_mode: PaddingMode,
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
    ///
    /// With [`Self::copied_padding`], it is the geometry of the padded copy.
    pub(crate) fn geometry(
        &self,
        choices: Choices,
        input: &[usize],
        weight: &[usize],
        bias: Option<usize>,
    ) -> Result<ConvGeometry, ShapeError> {
        let mut geometry = self.shapes.geometry(input, weight, bias)?;
        if let Some(copy) = self.copied_padding(input, weight)? {
            let padded = copy.output_shape();
            geometry = self.padded_by(Padding::Explicit(0, 0)).geometry(&padded, weight, bias)?;
        }
        // The row kernels take a depthwise sequence, and are faster than any choice.
        let choices = if geometry.is_depthwise_1d() { Choices::DIRECT } else { choices };
        self.algorithm.apply(choices, geometry).map_err(|problem| problem.of(self.name()))
    }

    /// The copy of the input that holds its padding, since the kernels know only zeros. The shapes
    /// must be valid.
    pub(crate) fn copied_padding(
        &self,
        input: &[usize],
        weight: &[usize],
    ) -> Result<Option<ResampleGeometry>, ShapeError> {
        if self.padding_mode == PaddingMode::Zeros {
            return Ok(None);
        }
        let windows = &self.shapes.windows;
        let size = &input[input.len() - windows.len()..];
        let along = |axis: usize| windows[axis].amounts(weight[2 + axis], size[axis]);
        let amounts: Vec<_> = (0..windows.len()).map(along).collect();
        let copy =
            pad(self.padding_mode, &amounts, input).map_err(|problem| problem.of(self.name()))?;
        Ok((copy.output_shape() != input).then_some(copy))
    }

    fn padded_by(&self, padding: Padding) -> ConvRequest {
        let windows = self.shapes.windows.iter().map(|&window| Window { padding, ..window });
        ConvRequest { windows: windows.collect(), ..self.shapes.clone() }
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
        let shapes = self.padded_by(Padding::Same);
        let padded = Self { shapes, padding_mode: PaddingMode::Zeros, ..*self };
        let [channels_in, _] = channels;
        let one_position = [vec![channels_in], vec![1; kernel.len()]].concat();
        padded.geometry(Choices::DIRECT, &one_position, &weight, None)?;
        Ok(weight)
    }
}
