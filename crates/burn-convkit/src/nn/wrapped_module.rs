//! `Module` for a layer that wraps one of Burn's, and forwards everything to it.

/// Declares a layer that is Burn's of the same name plus an activation. To records, visitors and
/// burn-store it is just Burn's.
macro_rules! wrapped_module {
    ($(#[$doc:meta])* $layer:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $layer<B: Backend>(Activated<burn::nn::$layer<B>>);

        const _: () = {
            use burn::module::*;
            use burn::tensor::backend::AutodiffBackend;

            impl<B: Backend> Clone for $layer<B> {
                fn clone(&self) -> Self {
                    Self(self.0.with_layer(self.0.layer.clone()))
                }
            }

            impl<B: Backend> std::ops::Deref for $layer<B> {
                type Target = Activated<burn::nn::$layer<B>>;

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
                type Record = <burn::nn::$layer<B> as Module<B>>::Record;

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

                fn load_record(self, record: Self::Record) -> Self {
                    Self(self.0.map_layer(|layer| layer.load_record(record)))
                }

                fn into_record(self) -> Self::Record {
                    self.0.layer.into_record()
                }
            }

            impl<B: AutodiffBackend> AutodiffModule<B> for $layer<B> {
                type InnerModule = $layer<B::InnerBackend>;

                fn valid(&self) -> Self::InnerModule {
                    $layer(self.0.with_layer(self.0.layer.valid()))
                }

                fn from_inner(inner: Self::InnerModule) -> Self {
                    Self(inner.0.map_layer(AutodiffModule::<B>::from_inner))
                }
            }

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
