//! Dense convolution workloads.

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::{module, ops::ConvOptions as BurnOptions};
use burn_convkit::ops::{self, ConvOptions};
use burn_convkit::{Algorithm, ConvkitBackend};
use serde::Deserialize;

use crate::operator::{array, operator, random};
use crate::timing::{Pass, Subject, Work};

#[derive(Deserialize)]
pub struct Conv {
    input: Vec<usize>,
    out_channels: usize,
    kernel: Vec<usize>,
    stride: Vec<usize>,
    padding: Vec<usize>,
    groups: usize,
}

/// Defines a method that times `$function` of both libraries.
macro_rules! subject {
    ($function:ident, axes: $axes:literal, rank: $rank:literal) => {
        pub fn $function<B: ConvkitBackend>(
            &self,
            device: &B::Device,
            gemm: bool,
        ) -> Result<Subject> {
            let (stride, padding) =
                (array("stride", &self.stride)?, array("padding", &self.padding)?);
            let options = ConvOptions::<$axes>::new()
                .with_stride(stride)
                .with_padding(padding)
                .with_groups(self.groups);
            let options = if gemm { options.with_algorithm(Algorithm::Gemm) } else { options };
            let ([input, weight, grad], flops) =
                self.tensors::<B, $rank, $axes>(options, device)?;
            let (operands, groups) = ([input, weight], self.groups);
            let burn = move || BurnOptions::new(stride, padding, [1; $axes], groups);
            Ok(Subject {
                passes: &[Pass::Forward, Pass::Train],
                ours: operator!(operands, grad, move |[x, w]| ops::$function(x, w, None, options)),
                burn: Some(operator!(operands, grad, move |[x, w]| module::$function(
                    x,
                    w,
                    None,
                    burn()
                ))),
                work: Work::Flops(flops),
            })
        }
    };
}

impl Conv {
    subject!(conv2d, axes: 2, rank: 4);
    subject!(conv3d, axes: 3, rank: 5);

    /// Input, weight and output gradient, and the arithmetic of one call.
    fn tensors<B: Backend, const D: usize, const N: usize>(
        &self,
        options: ConvOptions<N>,
        device: &B::Device,
    ) -> Result<([Tensor<B, D>; 3], f64)> {
        let input: [usize; D] = array("input", &self.input)?;
        let channels = [self.out_channels, input[1] / self.groups.max(1)];
        let weight: [usize; D] = array("weight", &[&channels, &self.kernel[..]].concat())?;
        let output = options.output_shape(input, weight)?;
        let flops = 2.0 * output.iter().chain(&weight[1..]).map(|&len| len as f64).product::<f64>();
        Ok(([input, weight, output].map(|shape| random(shape, device)), flops))
    }
}
