//! Any of Burn's convolutions, pools and interpolations, of any rank.

use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions, InterpolateOptions};
use burn::tensor::{DType, TensorMetadata, TensorPrimitive, module};
use convkit_harness::backward_from;

use crate::support::{random_data, tensor};

/// With one entry for each spatial axis.
#[derive(Clone, Debug, Default)]
pub struct Windows {
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    pub dilation: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Layer {
    Conv { windows: Windows, groups: usize },
    ConvTranspose { windows: Windows, groups: usize, output_padding: Vec<usize> },
    MaxPool { windows: Windows, ceil_mode: bool },
    AvgPool { windows: Windows, ceil_mode: bool, counts_padding: bool },
    AdaptiveAvgPool { size: Vec<usize> },
    Interpolate { size: Vec<usize>, options: InterpolateOptions },
}

impl Windows {
    /// The same along each of `rank` axes, without dilation.
    pub fn square(rank: usize, kernel: usize, stride: usize, padding: usize) -> Self {
        let [kernel, stride, padding, dilation] =
            [kernel, stride, padding, 1].map(|option| vec![option; rank]);
        Self { kernel, stride, padding, dilation }
    }

    /// The kernel, the stride, the padding and the dilation.
    pub fn arrays<const N: usize>(&self) -> [[usize; N]; 4] {
        [&self.kernel, &self.stride, &self.padding, &self.dilation].map(|option| array(option))
    }
}

fn array<const N: usize>(per_axis: &[usize]) -> [usize; N] {
    per_axis.try_into().unwrap()
}

impl Layer {
    /// The output, and the gradient of each of the `operands`: the input, and any weight and bias.
    /// Without a `grad` of the output, it takes [`grad_for`] its shape.
    pub fn train<B: Backend>(
        &self,
        operands: &[TensorData],
        grad: Option<&TensorData>,
        dtype: DType,
    ) -> Vec<TensorData> {
        let flat = |data: &TensorData| {
            let flat = TensorData { shape: [data.num_elements()].into(), ..data.clone() };
            tensor::<B, 1>(&flat, dtype)
        };
        let leaves: Vec<Tensor<Autodiff<B>, 1>> =
            operands.iter().map(|data| Tensor::from_inner(flat(data)).require_grad()).collect();
        let shaped = leaves
            .iter()
            .zip(operands)
            .map(|(leaf, data)| reshape(leaf.clone().into_primitive(), &data.shape));
        let output = self.forward(shaped.collect());
        let shape = output.shape();
        let output = Tensor::<_, 1>::from_primitive(reshape(output, &[shape.num_elements()]));
        let grads = backward_from(output.clone(), flat(grad.unwrap_or(&grad_for(&shape))));

        let mut results = vec![TensorData { shape, ..output.into_data() }];
        for (leaf, data) in leaves.iter().zip(operands) {
            let grad = leaf.grad(&grads).unwrap().into_data();
            results.push(TensorData { shape: data.shape.clone(), ..grad });
        }
        assert!(results.iter().all(|result| result.dtype == dtype), "{self:?}");
        results
    }

    /// The output alone, without autodiff.
    pub fn infer<B: Backend>(&self, operands: &[TensorData]) -> TensorData {
        let primitive = |data: &TensorData| {
            TensorPrimitive::Float(B::float_from_data(data.clone(), &Default::default()))
        };
        let output = self.forward::<B>(operands.iter().map(primitive).collect());
        burn::tensor::read_sync(B::float_into_data(output.tensor())).unwrap()
    }

    fn forward<B: Backend>(&self, operands: Vec<TensorPrimitive<B>>) -> TensorPrimitive<B> {
        let rank = operands[0].rank() - 2;
        let bias = operands.get(2).cloned().map(Tensor::<B, 1>::from_primitive);
        macro_rules! operand {
            ($number:literal) => {
                Tensor::<B, _>::from_primitive(operands[$number].clone())
            };
        }
        macro_rules! conv {
            ($function:ident, $windows:ident, $groups:ident) => {{
                let [_, stride, padding, dilation] = $windows.arrays();
                let options = ConvOptions::new(stride, padding, dilation, *$groups);
                module::$function(operand!(0), operand!(1), bias, options).into_primitive()
            }};
            ($function:ident, $windows:ident, $groups:ident, $extra:ident) => {{
                let [_, stride, padding, dilation] = $windows.arrays();
                let options =
                    ConvTransposeOptions::new(stride, padding, array($extra), dilation, *$groups);
                module::$function(operand!(0), operand!(1), bias, options).into_primitive()
            }};
        }
        match self {
            Self::Conv { windows, groups } => match rank {
                1 => conv!(conv1d, windows, groups),
                2 => conv!(conv2d, windows, groups),
                _ => conv!(conv3d, windows, groups),
            },
            Self::ConvTranspose { windows, groups, output_padding } => match rank {
                1 => conv!(conv_transpose1d, windows, groups, output_padding),
                2 => conv!(conv_transpose2d, windows, groups, output_padding),
                _ => conv!(conv_transpose3d, windows, groups, output_padding),
            },
            _ if rank == 1 => self.pool_line(operand!(0)).into_primitive(),
            _ => self.pool_image(operand!(0)).into_primitive(),
        }
    }

    fn pool_line<B: Backend>(&self, x: Tensor<B, 3>) -> Tensor<B, 3> {
        match self {
            Self::MaxPool { windows, ceil_mode } => {
                let [[kernel], [stride], [padding], [dilation]] = windows.arrays();
                module::max_pool1d(x, kernel, stride, padding, dilation, *ceil_mode)
            }
            Self::AvgPool { windows, ceil_mode, counts_padding } => {
                let [[kernel], [stride], [padding], _] = windows.arrays();
                module::avg_pool1d(x, kernel, stride, padding, *counts_padding, *ceil_mode)
            }
            Self::AdaptiveAvgPool { size } => module::adaptive_avg_pool1d(x, size[0]),
            // As Burn's `Interpolate1d` does.
            Self::Interpolate { size, options } => {
                module::interpolate(x.unsqueeze_dim(2), [1, size[0]], options.clone())
                    .squeeze_dim(2)
            }
            _ => unreachable!("a pool"),
        }
    }

    fn pool_image<B: Backend>(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        match self {
            Self::MaxPool { windows, ceil_mode } => {
                let [kernel, stride, padding, dilation] = windows.arrays();
                module::max_pool2d(x, kernel, stride, padding, dilation, *ceil_mode)
            }
            Self::AvgPool { windows, ceil_mode, counts_padding } => {
                let [kernel, stride, padding, _] = windows.arrays();
                module::avg_pool2d(x, kernel, stride, padding, *counts_padding, *ceil_mode)
            }
            Self::AdaptiveAvgPool { size } => module::adaptive_avg_pool2d(x, array(size)),
            Self::Interpolate { size, options } => {
                module::interpolate(x, array(size), options.clone())
            }
            _ => unreachable!("a pool"),
        }
    }
}

/// The gradient that [`Layer::train`] gives an output of this shape.
pub fn grad_for(shape: &[usize]) -> TensorData {
    random_data(shape, 99)
}

fn reshape<B: Backend>(tensor: TensorPrimitive<B>, shape: &[usize]) -> TensorPrimitive<B> {
    TensorPrimitive::Float(B::float_reshape(tensor.tensor(), shape.into()))
}
