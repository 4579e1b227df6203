//! What Burn 0.21 does in one way and Burn 0.22 in another. Each front has its own file of this name.

use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, TensorMetadata, tensor};
use burn::nn::BatchNorm;
use burn::prelude::*;
use burn::tensor::{DType, FloatDType, IntDType, Slice};
use convkit_geometry::operator::Operands;

// Without a parameter, these are tensors of whichever backend their device names.
pub(crate) type FloatTensor<B = Dispatch> = tensor::FloatTensor<B>;
pub(crate) type IntTensor<B = Dispatch> = tensor::IntTensor<B>;

/// The inputs or the outputs of one operator, by name.
pub(crate) type Tensors<B = Dispatch> = Operands<FloatTensor<B>, IntTensor<B>>;

/// The type of the floats that `device` makes unless it is told another.
pub(crate) fn default_dtype(device: &Device) -> DType {
    device.settings().float_dtype.into()
}

/// Whether the layer is to keep its running moments in training, as after `Module::freeze`.
pub(crate) fn is_frozen(layer: &BatchNorm) -> bool {
    !layer.training.is_enabled()
}

/// Moves the moments of the latest training step into the module's running ones.
pub(crate) fn settle_moments(module: &impl Module) {
    drop(module.valid());
}

/// The methods of `Module` that change its mode, for `weighted_module!`.
macro_rules! modes_of_parameters {
    ($($memo:ident)?) => {
        fn valid(&self) -> Self {
            let (weight, bias) = (self.weight.valid(), self.bias.valid());
            Self { weight, bias, $($memo: Default::default(),)? ..self.clone() }
        }

        fn train(self) -> Self {
            let (weight, bias) = (self.weight.train(), self.bias.train());
            Self { weight, bias, $($memo: Default::default(),)? ..self }
        }

        fn materialize(self) -> Self {
            let (weight, bias) = (self.weight.materialize(), self.bias.materialize());
            Self { weight, bias, $($memo: Default::default(),)? ..self }
        }
    };
}
pub(crate) use modes_of_parameters;

/// The same for `wrapped_module!`.
macro_rules! modes_of_wrapped_layer {
    () => {
        fn valid(&self) -> Self {
            Self(self.0.with_layer(self.0.layer.valid()))
        }

        fn train(self) -> Self {
            Self(self.0.map_layer(Module::train))
        }

        fn materialize(self) -> Self {
            Self(self.0.map_layer(Module::materialize))
        }
    };
}
pub(crate) use modes_of_wrapped_layer;

// The source calls the rest on its backend, as in `B::float_device`.

pub(crate) fn float_device(values: &FloatTensor) -> Device {
    values.device().into()
}

pub(crate) fn int_device(values: &IntTensor) -> Device {
    values.device().into()
}

pub(crate) fn float_zeros(shape: Shape, device: &Device, dtype: FloatDType) -> FloatTensor {
    Dispatch::float_zeros(shape, device.as_dispatch(), dtype)
}

pub(crate) fn int_zeros(shape: Shape, device: &Device, dtype: IntDType) -> IntTensor {
    Dispatch::int_zeros(shape, device.as_dispatch(), dtype)
}

pub(crate) fn float_cast(values: FloatTensor, dtype: FloatDType) -> FloatTensor {
    Dispatch::float_cast(values, dtype)
}

pub(crate) fn int_cast(values: IntTensor, dtype: IntDType) -> IntTensor {
    Dispatch::int_cast(values, dtype)
}

pub(crate) fn float_reshape(values: FloatTensor, shape: Shape) -> FloatTensor {
    Dispatch::float_reshape(values, shape)
}

pub(crate) fn int_reshape(values: IntTensor, shape: Shape) -> IntTensor {
    Dispatch::int_reshape(values, shape)
}

pub(crate) fn float_slice(values: FloatTensor, slices: &[Slice]) -> FloatTensor {
    Dispatch::float_slice(values, slices)
}

pub(crate) fn float_slice_assign(
    values: FloatTensor,
    slices: &[Slice],
    part: FloatTensor,
) -> FloatTensor {
    Dispatch::float_slice_assign(values, slices, part)
}
