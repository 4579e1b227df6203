//! Dense convolution: each pass as one [`Product`], or by Winograd's algorithm.

pub(crate) mod cost;
mod winograd;

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::Tiling;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::argument::Quad;
use crate::gpu::{Gpu, GpuError};
use crate::product::{Contiguous, GroupPitches, Phases, Product, Walk};
use crate::shares::Bias;

impl<R: Runtime> Gpu<R> {
    /// Fails if any pass would need a buffer that is too large.
    pub fn check_conv(&self, geometry: &ConvGeometry) -> Result<(), GpuError> {
        if let Some(tiles) = geometry.winograd() {
            let [outputs, inputs, _] = geometry.result_layout(Pass::WeightGrad);
            let points = Tiling::new(geometry, tiles, Pass::Forward).points();
            self.widened().check_len(points.saturating_mul(outputs * inputs))?;
        }
        Pass::ALL.into_iter().try_for_each(|pass| self.check_len(geometry.result_len(pass)))
    }

    /// One pass of a convolution, on the operands that [`Pass`] names. `bias` has one entry for
    /// each channel of the result, and is not for a weight gradient.
    pub fn conv(
        &self,
        geometry: &ConvGeometry,
        pass: Pass,
        operands: [&Handle; 2],
        bias: Option<&Handle>,
    ) -> Result<Handle, GpuError> {
        assert!(bias.is_none() || pass != Pass::WeightGrad, "a weight gradient takes no bias");
        self.check_conv(geometry)?;
        let (lens, [_, channels, positions]) =
            (geometry.operand_lens(pass), geometry.result_layout(pass));
        let (image, matrix) =
            (self.operand(operands[0], lens[0])?, self.operand(operands[1], lens[1])?);
        let bias = bias.map(|bias| self.operand(bias, channels)).transpose()?;
        let bias = bias.as_ref().map(|values| Bias { values, positions });
        let result = self.empty(geometry.result_len(pass), self.element);

        if geometry.batch() == 0 {
            self.add_shares(&image, &result, None);
        } else if let Some(tiles) = geometry.winograd() {
            log::trace!("{pass:?} of {geometry}: Winograd{tiles:?} on CubeCL");
            self.winograd(
                geometry,
                tiles,
                pass,
                [&image, &matrix],
                bias.map(|bias| bias.values),
                &result,
            );
        } else {
            let product = product(geometry, pass);
            let contiguous =
                if pass == Pass::WeightGrad { Contiguous::Depth } else { Contiguous::Columns };
            #[allow(unsafe_code)]
            // SAFETY: `product` addresses tensors of this geometry, whose lengths were checked above.
            let kernel =
                unsafe { self.multiply(&product, contiguous, [&matrix, &image], bias, &result) };
            log::trace!("{pass:?} of {geometry}: {kernel:?} on CubeCL");
        }
        Ok(result.into_handle())
    }
}

fn product(geometry: &ConvGeometry, pass: Pass) -> Product {
    let axes = geometry.axes();
    let quad = |outer: usize, of: fn(Axis) -> usize| Quad::new(outer, axes.map(of));
    let (batch, groups, taps) = (geometry.batch(), geometry.groups(), geometry.taps());
    let (inputs, input_volume) = (geometry.group_inputs(), geometry.input_volume());
    let (outputs, output_volume) = (geometry.group_outputs(), geometry.output_volume());
    let (input_group, output_group) = (inputs * input_volume, outputs * output_volume);
    let weight_group = outputs * inputs * taps;

    let kernel_walk =
        Walk::dense(quad(inputs, |a| a.kernel), taps, quad(input_volume, |a| a.dilation));
    let output_walk = Walk::dense(
        quad(batch, |a| a.output),
        groups * output_group,
        quad(groups * input_group, |a| a.stride),
    );
    let forward = Product {
        groups: groups as u32,
        rows: outputs as u32,
        matrix_row_pitch: (inputs * taps) as u32,
        result_row_pitch: output_volume as u32,
        group_pitches: GroupPitches::new(weight_group, input_group, output_group),
        depth: kernel_walk,
        columns: output_walk,
        image_lens: quad(0, |a| a.input),
        origin: quad(0, |a| a.pad_before.wrapping_neg()),
        phases: Phases::single(),
    };
    match pass {
        Pass::Forward => forward,
        Pass::WeightGrad => Product {
            matrix_row_pitch: forward.result_row_pitch,
            result_row_pitch: forward.matrix_row_pitch,
            group_pitches: GroupPitches::new(output_group, input_group, weight_group),
            depth: output_walk,
            columns: kernel_walk,
            ..forward
        },
        Pass::InputGrad => Product {
            rows: inputs as u32,
            matrix_row_pitch: taps as u32,
            result_row_pitch: input_volume as u32,
            group_pitches: GroupPitches::new(weight_group, output_group, input_group),
            depth: Walk::dense(
                quad(outputs, |a| a.kernel),
                inputs * taps,
                quad(output_volume, |a| (a.dilation / gcd(a.stride, a.dilation)).wrapping_neg()),
            ),
            columns: Walk::dense(
                quad(batch, |a| a.input),
                groups * input_group,
                quad(groups * output_group, |_| 1),
            ),
            image_lens: quad(0, |a| a.output),
            origin: quad(0, |a| a.pad_before),
            phases: Phases {
                counts: quad(1, |a| a.stride.min(a.input)),
                strides: quad(1, |a| a.stride),
                dilations: quad(1, |a| a.dilation),
                tap_steps: quad(1, |a| a.stride / gcd(a.stride, a.dilation)),
            },
            ..forward
        },
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
