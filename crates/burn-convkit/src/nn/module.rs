//! Burn's `Module` derive, for layers that need a say in their record type.
//!
//! A derived record has an entry for every field, even those it does not save. One more option in
//! a layer would therefore make files of the positional recorders unreadable, by Burn's own layer
//! or by a later release.

/// Implements `Module` for a layer with `weight`, `bias` and the listed settings. Those before the
/// first semicolon have an empty entry in the record, and any after a second are only such entries.
/// `$container` names the layer to burn-store's adapters.
macro_rules! weighted_module {
    ($layer:ident as $record:ident { $($shared:ident),* ; $($own:ident),* $(; $($entry:ident),+)? }) => {
        weighted_module!($layer as $record { $($shared),* ; $($own),* $(; $($entry),+)? }, |_| concat!("Struct:", stringify!($layer)));
    };
    ($layer:ident as $record:ident { $($shared:ident),* ; $($own:ident),* $(; $($entry:ident),+)? }, $container:expr) => {
        const _: () = {
            use burn::module::*;
            use burn::tensor::backend::{AutodiffBackend, Backend};

            /// A layer with the settings of `$from` and these parameters.
            macro_rules! rebuilt {
                ($from:ident, $weight:expr, $bias:expr) => {
                    $layer { weight: $weight, bias: $bias, $($shared: $from.$shared.clone(),)* $($own: $from.$own.clone(),)* }
                };
            }

            impl<B: Backend> Module<B> for $layer<B> {
                type Record = $record<B>;

                fn collect_devices(&self, devices: Devices<B>) -> Devices<B> {
                    self.bias.collect_devices(self.weight.collect_devices(devices))
                }

                fn fork(self, device: &B::Device) -> Self {
                    rebuilt!(self, self.weight.fork(device), self.bias.fork(device))
                }

                fn to_device(self, device: &B::Device) -> Self {
                    rebuilt!(self, self.weight.to_device(device), self.bias.to_device(device))
                }

                fn visit<V: ModuleVisitor<B>>(&self, visitor: &mut V) {
                    let container = $container(self);
                    visitor.enter_module("weight", container);
                    self.weight.visit(visitor);
                    visitor.exit_module("weight", container);
                    visitor.enter_module("bias", container);
                    self.bias.visit(visitor);
                    visitor.exit_module("bias", container);
                }

                fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
                    let container = $container(&self);
                    mapper.enter_module("weight", container);
                    let weight = Module::map(self.weight, mapper);
                    mapper.exit_module("weight", container);
                    mapper.enter_module("bias", container);
                    let bias = Module::map(self.bias, mapper);
                    mapper.exit_module("bias", container);
                    rebuilt!(self, weight, bias)
                }

                fn load_record(self, record: Self::Record) -> Self {
                    rebuilt!(self, self.weight.load_record(record.weight), self.bias.load_record(record.bias))
                }

                fn into_record(self) -> Self::Record {
                    $record { weight: self.weight.into_record(), bias: self.bias.into_record(), $($shared: EmptyRecord,)* $($($entry: EmptyRecord,)+)? }
                }
            }

            impl<B: AutodiffBackend> AutodiffModule<B> for $layer<B> {
                type InnerModule = $layer<B::InnerBackend>;

                fn valid(&self) -> Self::InnerModule {
                    rebuilt!(self, self.weight.valid(), self.bias.valid())
                }

                fn from_inner(inner: Self::InnerModule) -> Self {
                    rebuilt!(inner, AutodiffModule::<B>::from_inner(inner.weight), AutodiffModule::<B>::from_inner(inner.bias))
                }
            }

            impl<B: Backend> ModuleDisplayDefault for $layer<B> {
                fn content(&self, content: Content) -> Option<Content> {
                    content
                        .set_top_level_type(stringify!($layer))
                        .add_debug_attribute("weight", &self.weight.lazy_shape().as_slice())
                        $(.add_debug_attribute(stringify!($shared), &self.$shared))*
                        $(.add_debug_attribute(stringify!($own), &self.$own))*
                        .optional()
                }

                fn num_params(&self) -> usize {
                    Module::num_params(self)
                }
            }

            module_extras!($layer);
        };
    };
}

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

            impl<B: Backend> ModuleDisplayDefault for $layer<B> {
                fn content(&self, content: Content) -> Option<Content> {
                    let content = self.0.layer.custom_content(content.set_top_level_type(stringify!($layer)))?;
                    content.add_debug_attribute("activation", &self.0.activation).optional()
                }

                fn num_params(&self) -> usize {
                    Module::num_params(self)
                }
            }

            module_extras!($layer);
        };
    };
}

/// The traits that are the same for both kinds of layer.
macro_rules! module_extras {
    ($layer:ident) => {
        impl<B: AutodiffBackend> HasAutodiffModule<B> for $layer<B::InnerBackend> {
            type TrainModule = $layer<B>;
        }

        impl<B: Backend> ModuleDisplay for $layer<B> {
            fn custom_settings(&self) -> Option<DisplaySettings> {
                DisplaySettings::new().with_new_line_after_attribute(false).optional()
            }
        }

        impl<B: Backend> std::fmt::Display for $layer<B> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.format(DisplaySettings::default()))
            }
        }
    };
}
