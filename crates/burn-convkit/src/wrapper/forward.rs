//! Writes methods that call the inner backend's.

use burn::tensor::TensorPrimitive;
use burn::tensor::backend::Backend;
use burn::tensor::ops::{
    DeformConv2dBackward, MaxPool1dBackward, MaxPool1dWithIndices, MaxPool2dBackward,
    MaxPool2dWithIndices,
};

/// Gives each signature a body that calls the method of that name on `B`.
///
/// After a signature, `= expression` is tried first. It gives an `Option` of the result. After
/// `rewrapped:`, the results name their backend, so `B`'s pass through [`Rewrap`].
macro_rules! forward {
    (rewrapped: $($methods:tt)+) => {
        forward!(@ Rewrap::rewrap; $($methods)+);
    };
    (@ $convert:path; $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty $(= $ours:expr)?;)+) => {$(
        #[allow(unused_mut, reason = "only some of ours work in place")]
        fn $name($(mut $argument: $type),*) -> $result {
            $(if let Some(result) = $ours {
                return result;
            })?
            $convert(B::$name($($argument),*))
        }
    )+};
    ($($methods:tt)+) => {
        forward!(@ std::convert::identity; $($methods)+);
    };
}
pub(super) use forward;

/// Moves the tensors of a value that names one backend into the same value of another.
pub(super) trait Rewrap<Other> {
    fn rewrap(self) -> Other;
}

impl<B: Backend, Other> Rewrap<TensorPrimitive<Other>> for TensorPrimitive<B>
where
    Other: Backend<
            FloatTensorPrimitive = B::FloatTensorPrimitive,
            QuantizedTensorPrimitive = B::QuantizedTensorPrimitive,
        >,
{
    fn rewrap(self) -> TensorPrimitive<Other> {
        match self {
            Self::Float(tensor) => TensorPrimitive::Float(tensor),
            Self::QFloat(tensor) => TensorPrimitive::QFloat(tensor),
        }
    }
}

macro_rules! rewrap_fields {
    ($($name:ident { $($field:ident),+ })+) => {$(
        impl<B, Other> Rewrap<$name<Other>> for $name<B>
        where
            B: Backend,
            Other: Backend<
                FloatTensorPrimitive = B::FloatTensorPrimitive,
                IntTensorPrimitive = B::IntTensorPrimitive,
            >,
        {
            fn rewrap(self) -> $name<Other> {
                $name { $($field: self.$field),+ }
            }
        }
    )+};
}

rewrap_fields! {
    DeformConv2dBackward { x_grad, offset_grad, weight_grad, mask_grad, bias_grad }
    MaxPool1dBackward { x_grad }
    MaxPool1dWithIndices { output, indices }
    MaxPool2dBackward { x_grad }
    MaxPool2dWithIndices { output, indices }
}
