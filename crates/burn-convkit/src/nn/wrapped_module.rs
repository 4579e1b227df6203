//! `Module` for a layer that wraps one of Burn's, and forwards everything to it.

/// Declares a norm that is one of Burn's plus an activation and a setting. To records, visitors and
/// burn-store it is just Burn's. Its `Activated` must implement `NormLayer`.
macro_rules! wrapped_module {
    ($(#[$doc:meta])* $layer:ident(burn::nn::$inner:ident, $setting:ty)) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $layer<B: Backend>(Activated<burn::nn::$inner<B>, $setting>);

        impl<B: $crate::backend::ConvkitBackend> $layer<B> {
            /// Normalises `input`, which is `[batch, channels, ..]` or sparse `[sites, channels]`, and
            /// applies the activation. [`Then::apply`](crate::ops::Then::apply) can add a residual.
            ///
            /// Where `B` is only known to be a `Backend`, the same call takes the slower
            /// [`generic`](crate::generic) path.
            ///
            /// # Panics
            ///
            /// If the input does not fit the layer, differs from its parameters in type or device, or is
            /// too large for the device.
            #[track_caller]
            pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
                $crate::then::Then::norm(self).apply(input)
            }
        }

        // Only on Burn 0.21.
        impl<B: Backend> Activated<burn::nn::$inner<B>, $setting> {
            /// The layer's `forward`, on the generic path.
            #[track_caller]
            pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
                $crate::then::apply($crate::then::Then::norm(self), input)
            }
        }

        impl<B: Backend> NormLayer<B> for $layer<B> {
            fn step(&self) -> NormStep<B> {
                self.0.step()
            }
        }

        const _: () = {
            use burn::module::*;
            // Only on Burn 0.21.
            use burn::tensor::backend::AutodiffBackend;

            impl<B: Backend> Clone for $layer<B> {
                fn clone(&self) -> Self {
                    Self(self.0.with_layer(self.0.layer.clone()))
                }
            }

            impl<B: Backend> std::ops::Deref for $layer<B> {
                type Target = Activated<burn::nn::$inner<B>, $setting>;

                fn deref(&self) -> &Self::Target {
                    &self.0
                }
            }

            impl<B: Backend> std::ops::DerefMut for $layer<B> {
                fn deref_mut(&mut self) -> &mut Self::Target {
                    &mut self.0
                }
            }

            impl<B: Backend> Module<B> for $layer<B> {
                // Only on Burn 0.21.
                type Record = <burn::nn::$inner<B> as Module<B>>::Record;
                // On Burn 0.22: $crate::compat::modes_of_wrapped_layer!();

                fn collect_devices(&self, devices: Devices<B>) -> Devices<B> {
                    self.0.layer.collect_devices(devices)
                }

                fn fork(self, device: &B::Device) -> Self {
                    Self(self.0.map_layer(|layer| layer.fork(device)))
                }

                fn to_device(self, device: &B::Device) -> Self {
                    Self(self.0.map_layer(|layer| layer.to_device(device)))
                }

                fn visit<V: ModuleVisitor<B>>(&self, visitor: &mut V) {
                    self.0.layer.visit(visitor);
                }

                fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
                    Self(self.0.map_layer(|layer| layer.map(mapper)))
                }

                // Only on Burn 0.21.
                fn load_record(self, record: Self::Record) -> Self {
                    Self(self.0.map_layer(|layer| layer.load_record(record)))
                }

                // Only on Burn 0.21.
                fn into_record(self) -> Self::Record {
                    self.0.layer.into_record()
                }
            }

            // Only on Burn 0.21.
            impl<B: AutodiffBackend> AutodiffModule<B> for $layer<B> {
                type InnerModule = $layer<B::InnerBackend>;

                fn valid(&self) -> Self::InnerModule {
                    $layer(self.0.with_layer(self.0.layer.valid()))
                }

                fn from_inner(inner: Self::InnerModule) -> Self {
                    Self(inner.0.map_layer(AutodiffModule::<B>::from_inner))
                }
            }

            // Only on Burn 0.21.
            impl<B: AutodiffBackend> HasAutodiffModule<B> for $layer<B::InnerBackend> {
                type TrainModule = $layer<B>;
            }

            impl<B: Backend> ModuleDisplayDefault for $layer<B> {
                fn content(&self, content: Content) -> Option<Content> {
                    self.0.describe(content, stringify!($layer))
                }

                fn num_params(&self) -> usize {
                    Module::num_params(self)
                }
            }

            $crate::nn::display::display_on_one_line!($layer);
        };
    };
}
pub(super) use wrapped_module;
