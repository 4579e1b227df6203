//! What the layers without parameters share.

/// Declares a layer from images of this `rank` to images, which holds only its options. They are
/// printed in this order. The layer must have `fn options(&self)`, which `forward` and
/// `output_shape` are given.
macro_rules! image_layer {
    (
        $(#[$doc:meta])*
        $layer:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }
        rank: $rank:literal,
        forward: $forward:expr,
        output_shape: $output_shape:expr,
    ) => {
        $(#[$doc])*
        #[derive(Module, Clone, Debug)]
        #[module(custom_display)]
        #[non_exhaustive]
        pub struct $layer {
            $($(#[$field_doc])* pub $field: $type,)+
        }

        impl $layer {
            /// Applies the layer to `input`, which is `[batch, channels, ..]`. The result has the same
            /// axes, with the lengths of [`Self::output_shape`].
            ///
            /// # Panics
            ///
            /// If the input does not fit the options, or a tensor is too large for the device.
            #[track_caller]
            pub fn forward<B: $crate::backend::ConvkitBackend>(
                &self,
                input: Tensor<B, $rank>,
            ) -> Tensor<B, $rank> {
                $forward(input, self.options())
            }

            /// The shape that `forward` gives for an input of this shape.
            ///
            /// # Errors
            ///
            /// With the message that `forward` would panic with.
            pub fn output_shape(
                &self,
                input: [usize; $rank],
            ) -> Result<[usize; $rank], convkit_geometry::ShapeError> {
                $output_shape(&self.options(), input)
            }
        }

        impl burn::module::ModuleDisplay for $layer {
            fn custom_settings(&self) -> Option<burn::module::DisplaySettings> {
                $crate::nn::display::on_one_line()
            }

            fn custom_content(&self, content: burn::module::Content) -> Option<burn::module::Content> {
                $crate::nn::display::describe(content, stringify!($layer), &[
                    $((stringify!($field), &self.$field),)+
                ])
            }
        }
    };
}
pub(super) use image_layer;
