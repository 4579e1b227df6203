//! Dense convolution: each pass as one [`Product`], or by Winograd's algorithm.

pub(crate) mod cost;
mod winograd;

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::Tiling;
use cubecl::prelude::*;

use crate::argument::Quad;
use crate::gpu::{Buffer, Gpu};
use crate::levels::Runs;
use crate::product::{Contiguous, GroupPitches, Phases, Product, Walk};
use crate::shares::Bias;

/// Elements that Winograd's algorithm keeps of the weight.
pub(crate) fn transformed_weights(geometry: &ConvGeometry) -> usize {
    let [outputs, inputs, _] = geometry.result_layout(Pass::WeightGrad);
    let points = |tiles| Tiling::new(geometry, tiles, Pass::Forward).points();
    geometry.winograd().map_or(0, points).saturating_mul(outputs * inputs)
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn conv(
        &self,
        geometry: &ConvGeometry,
        pass: Pass,
        operands: &[Buffer],
        result: &Buffer,
    ) {
        let image = &operands[0];
        let matrix = &operands[1];
        let positions = geometry.result_layout(pass)[2];
        let bias = operands.get(2).map(|values| Bias { values, positions });
        if let Some(tiles) = geometry.winograd() {
            log::trace!("{pass:?} of {geometry}: Winograd{tiles:?} on CubeCL");
            self.winograd(
                geometry,
                tiles,
                pass,
                [image, matrix],
                bias.map(|bias| bias.values),
                result,
            );
        } else {
            let product = product(geometry, pass);
            let contiguous =
                if pass == Pass::WeightGrad { Contiguous::Depth } else { Contiguous::Columns };
            #[allow(unsafe_code)]
            // SAFETY: `product` addresses tensors of this geometry, whose lengths `run` has checked.
            let kernel = unsafe {
                self.multiply(&product, contiguous, Runs::LONG, [matrix, image], bias, result)
            };
            log::trace!("{pass:?} of {geometry}: {kernel:?} on CubeCL");
        }
    }
}

fn product(geometry: &ConvGeometry, pass: Pass) -> Product {
    let axes = geometry.axes();
    let quad = |outer: usize, of: fn(Axis) -> usize| Quad::new(outer, axes.map(of));
    let batch = geometry.batch();
    let groups = geometry.groups();
    let taps = geometry.taps();
    let inputs = geometry.group_inputs();
    let input_volume = geometry.input_volume();
    let outputs = geometry.group_outputs();
    let output_volume = geometry.output_volume();
    let input_group = inputs * input_volume;
    let output_group = outputs * output_volume;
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
                quad(output_volume, |a| a.tap_and_output_steps()[1].wrapping_neg()),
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
                tap_steps: quad(1, |a| a.tap_and_output_steps()[0]),
            },
            ..forward
        },
    }
}
