//! Dense convolution workloads, plain and transposed.

use anyhow::{Result, ensure};
use burn::tensor::{module, ops as burn_ops};
use burn_convkit::ops::{self, ConvOptions, ConvTransposeOptions};
use burn_convkit::{Algorithm, ConvkitBackend};
use convkit_reference::shapes::Shape;
use convkit_workloads::layer::Conv;

use crate::operator::{DENSE_PASSES, Tensors, array, operator};
use crate::timing::{Subject, Work};

/// Defines a function that times `$function` of both libraries.
macro_rules! subject {
    ($function:ident, axes: $axes:literal, rank: $rank:literal) => {
        pub fn $function<B: ConvkitBackend>(
            conv: &Conv,
            gemm: bool,
            device: &B::Device,
        ) -> Result<Subject> {
            let stride = array("stride", &conv.stride)?;
            let padding = array("padding", &conv.padding)?;
            let groups = conv.groups;
            let options = ConvOptions::<$axes>::new()
                .with_stride(stride)
                .with_padding(padding)
                .with_groups(groups)
                .with_algorithm(if gemm { Algorithm::Gemm } else { Algorithm::Auto });
            let burn_options =
                move || burn_ops::ConvOptions::new(stride, padding, [1; $axes], groups);

            let input: [usize; $rank] = array("input", &conv.input)?;
            let weight: [usize; $rank] = weight_shape(conv, conv.out_channels, input[1])?;
            let output = options.output_shape(input, weight)?;
            let tensors =
                Tensors::<B, _, _, _>::random([input, weight], bias_len(conv), output, device);
            Ok(Subject {
                passes: DENSE_PASSES,
                ours: operator!(tensors, move |[x, w], bias| ops::$function(x, w, bias, options)),
                burn: Some(operator!(tensors, move |[x, w], bias| {
                    module::$function(x, w, bias, burn_options())
                })),
                work: flops(&output, &weight),
            })
        }
    };
}

/// The last so many `axes` of `shape`, with a bias.
pub fn conv_of(shape: &Shape, axes: usize) -> Conv {
    let last = |all: [usize; 3]| all[3 - axes..].to_vec();
    Conv {
        input: [vec![shape.batch, shape.channels[0]], last(shape.size)].concat(),
        out_channels: shape.channels[1],
        kernel: last(shape.kernel),
        stride: last(shape.stride),
        padding: last(shape.padding.map(|(before, _)| before)),
        groups: shape.groups,
        bias: true,
    }
}

subject!(conv2d, axes: 2, rank: 4);
subject!(conv3d, axes: 3, rank: 5);

pub fn conv_transpose3d<B: ConvkitBackend>(conv: &Conv, device: &B::Device) -> Result<Subject> {
    let stride = array("stride", &conv.stride)?;
    let padding = array("padding", &conv.padding)?;
    let groups = conv.groups;
    let options = ConvTransposeOptions::<3>::new()
        .with_stride(stride)
        .with_padding(padding)
        .with_groups(groups);
    let burn_options =
        move || burn_ops::ConvTransposeOptions::new(stride, padding, [0; 3], [1; 3], groups);

    let input: [usize; 5] = array("input", &conv.input)?;
    let weight: [usize; 5] = weight_shape(conv, input[1], conv.out_channels)?;
    let output = options.output_shape(input, weight)?;
    let tensors = Tensors::<B, _, _, _>::random([input, weight], bias_len(conv), output, device);
    Ok(Subject {
        passes: DENSE_PASSES,
        ours: operator!(tensors, move |[x, w], bias| {
            ops::conv_transpose3d(x, w, bias, options)
        }),
        burn: Some(operator!(tensors, move |[x, w], bias| {
            module::conv_transpose3d(x, w, bias, burn_options())
        })),
        work: flops(&input, &weight),
    })
}

/// `[filters, channels / groups, ..kernel]`
fn weight_shape<const D: usize>(
    conv: &Conv,
    filters: usize,
    channels: usize,
) -> Result<[usize; D]> {
    let groups = conv.groups;
    ensure!(
        groups > 0 && channels.is_multiple_of(groups),
        "{channels} channels cannot be divided into {groups} groups"
    );
    array("weight", &[&[filters, channels / groups], &conv.kernel[..]].concat())
}

fn bias_len(conv: &Conv) -> Option<usize> {
    conv.bias.then_some(conv.out_channels)
}

/// Each element of `filtered` meets one whole filter. That is the output of a convolution, and the
/// input of a transposed one.
fn flops(filtered: &[usize], weight: &[usize]) -> Work {
    let products: f64 = filtered.iter().chain(&weight[1..]).map(|&len| len as f64).product();
    Work::Flops(2.0 * products)
}
