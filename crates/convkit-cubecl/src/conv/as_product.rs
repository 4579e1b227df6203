//! Each pass of a convolution as one [`Product`].

use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::argument::Quad;
use crate::context::Context;
use crate::levels::Runs;
use crate::product::{Contiguous, GroupPitches, Phases, Product, ProductPlan, Walk};

/// Its matrix is the weight, or for the weight's gradient the output's. Its image is the other input.
pub(super) fn plan(geometry: &ConvGeometry, pass: Pass, context: &Context) -> ProductPlan {
    let contiguous = match pass {
        Pass::Forward | Pass::InputGrad => Contiguous::Columns,
        Pass::WeightGrad => Contiguous::Depth,
    };
    let product = product(geometry, pass);
    ProductPlan::new(product, contiguous, Runs::LONG, &context.tuning)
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
