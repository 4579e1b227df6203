//! Burn's `Module` derive, for a layer that shares the record type of Burn's own.
//!
//! A derived record has an entry for every field, even those it does not save. One more option in
//! our layer would therefore make files of the positional recorders unreadable by the other side.

/// Implements `Module` for a layer with `weight`, `bias` and the listed settings. Those before the
/// semicolon are the ones that Burn's layer has too.
macro_rules! drop_in_module {
    ($layer:ident as $record:ident { $($shared:ident),+ ; $($own:ident),* }) => {
        const _: () = {
            use burn::module::*;
            use burn::nn::conv::$record;
            use burn::tensor::backend::{AutodiffBackend, Backend};

            /// The name by which burn-store's adapters know the layer.
            const CONTAINER: &str = concat!("Struct:", stringify!($layer));

            /// A layer with the settings of `$from` and these parameters.
            macro_rules! rebuilt {
                ($from:ident, $weight:expr, $bias:expr) => {
                    $layer { weight: $weight, bias: $bias, $($shared: $from.$shared.clone(),)+ $($own: $from.$own,)* }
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
                    visitor.enter_module("weight", CONTAINER);
                    self.weight.visit(visitor);
                    visitor.exit_module("weight", CONTAINER);
                    visitor.enter_module("bias", CONTAINER);
                    self.bias.visit(visitor);
                    visitor.exit_module("bias", CONTAINER);
                }

                fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
                    mapper.enter_module("weight", CONTAINER);
                    let weight = Module::map(self.weight, mapper);
                    mapper.exit_module("weight", CONTAINER);
                    mapper.enter_module("bias", CONTAINER);
                    let bias = Module::map(self.bias, mapper);
                    mapper.exit_module("bias", CONTAINER);
                    rebuilt!(self, weight, bias)
                }

                fn load_record(self, record: Self::Record) -> Self {
                    rebuilt!(self, self.weight.load_record(record.weight), self.bias.load_record(record.bias))
                }

                fn into_record(self) -> Self::Record {
                    $record { weight: self.weight.into_record(), bias: self.bias.into_record(), $($shared: EmptyRecord,)+ }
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

            impl<B: AutodiffBackend> HasAutodiffModule<B> for $layer<B::InnerBackend> {
                type TrainModule = $layer<B>;
            }

            impl<B: Backend> ModuleDisplayDefault for $layer<B> {
                fn content(&self, content: Content) -> Option<Content> {
                    content
                        .set_top_level_type(stringify!($layer))
                        .add_debug_attribute("weight", &self.weight.lazy_shape().as_slice())
                        $(.add_debug_attribute(stringify!($shared), &self.$shared))+
                        $(.add_debug_attribute(stringify!($own), &self.$own))*
                        .optional()
                }

                fn num_params(&self) -> usize {
                    Module::num_params(self)
                }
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
    };
}
