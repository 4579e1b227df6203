//! Burn's `Module` derive, for layers that need a say in their name and their record.
//!
//! On Burn 0.21, a derived record has an entry for every field, even those it does not save. One more
//! option in a layer would therefore make files of the positional recorders unreadable, by Burn's own
//! layer or by a later release.

/// Implements `Module` for a layer whose fields are `weight`, `bias` and its `settings`.
///
/// - `memo` is a field that starts afresh whenever the parameters may have changed, to free memory.
/// - `empty_entries` are the fields of `record` besides the parameters.
/// - `container` is a function of the layer, which gives its name to burn-store's adapters.
macro_rules! weighted_module {
    (
        layer: $layer:ident,
        settings: [$($setting:ident),*],
        $(memo: $memo:ident,)?
        record: $record:ident,
        empty_entries: [$($entry:ident),*],
        container: $container:expr,
    ) => {
        const _: () = {
            use burn::module::*;
            // Only on Burn 0.21.
            use burn::tensor::backend::{AutodiffBackend, Backend};
            use $crate::nn::{display, parameters};

            impl<B: Backend> Module<B> for $layer<B> {
                // Only on Burn 0.21.
                type Record = $record<B>;
                // On Burn 0.22: $crate::compat::modes_of_parameters!($($memo)?);

                fn collect_devices(&self, devices: Devices<B>) -> Devices<B> {
                    self.bias.collect_devices(self.weight.collect_devices(devices))
                }

                fn fork(self, device: &B::Device) -> Self {
                    Self {
                        weight: self.weight.fork(device),
                        bias: self.bias.fork(device),
                        $($memo: Default::default(),)?
                        ..self
                    }
                }

                fn to_device(self, device: &B::Device) -> Self {
                    Self {
                        weight: self.weight.to_device(device),
                        bias: self.bias.to_device(device),
                        $($memo: Default::default(),)?
                        ..self
                    }
                }

                fn visit<V: ModuleVisitor<B>>(&self, visitor: &mut V) {
                    parameters::visit($container(self), &self.weight, &self.bias, visitor);
                }

                fn map<M: ModuleMapper<B>>(self, mapper: &mut M) -> Self {
                    let mapped = parameters::map($container(&self), self.weight, self.bias, mapper);
                    Self { weight: mapped.weight, bias: mapped.bias, $($memo: Default::default(),)? ..self }
                }

                // Only on Burn 0.21.
                fn load_record(self, record: Self::Record) -> Self {
                    Self {
                        weight: self.weight.load_record(record.weight),
                        bias: self.bias.load_record(record.bias),
                        $($memo: Default::default(),)?
                        ..self
                    }
                }

                // Only on Burn 0.21.
                fn into_record(self) -> Self::Record {
                    $record {
                        weight: self.weight.into_record(),
                        bias: self.bias.into_record(),
                        $($entry: EmptyRecord,)*
                    }
                }
            }

            // Only on Burn 0.21.
            impl<B: AutodiffBackend> AutodiffModule<B> for $layer<B> {
                type InnerModule = $layer<B::InnerBackend>;

                fn valid(&self) -> Self::InnerModule {
                    $layer {
                        weight: self.weight.valid(),
                        bias: self.bias.valid(),
                        $($memo: Default::default(),)?
                        $($setting: self.$setting.clone(),)*
                    }
                }

                fn from_inner(inner: Self::InnerModule) -> Self {
                    Self {
                        weight: AutodiffModule::<B>::from_inner(inner.weight),
                        bias: AutodiffModule::<B>::from_inner(inner.bias),
                        $($memo: Default::default(),)?
                        $($setting: inner.$setting,)*
                    }
                }
            }

            // Only on Burn 0.21.
            impl<B: AutodiffBackend> HasAutodiffModule<B> for $layer<B::InnerBackend> {
                type TrainModule = $layer<B>;
            }

            impl<B: Backend> ModuleDisplayDefault for $layer<B> {
                fn content(&self, content: Content) -> Option<Content> {
                    display::describe(content, stringify!($layer), &[
                        ("weight", &self.weight.lazy_shape().as_slice()),
                        $((stringify!($setting), &self.$setting),)*
                    ])
                }

                fn num_params(&self) -> usize {
                    Module::num_params(self)
                }
            }

            display::display_on_one_line!($layer);
        };
    };
}
pub(super) use weighted_module;
