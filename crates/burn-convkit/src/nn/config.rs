//! Burn's `Config` derive, with three differences. A builder may convert its argument. An option that
//! a saved file lacks takes its default, so that files outlive new options. An unknown key is an
//! error, since a misspelt option would otherwise take its default too.

/// Declares a config.
///
/// - A `required` field is an argument of `new`: `name: Type`, or `name: Type as ArgumentType`.
/// - An `optional` field has a default and a builder: `name: Type = default => builder(ArgumentType)`.
///   The default may read the required fields. With `builder(ArgumentType) via Middle`, the argument
///   is converted to `Middle` on its way.
macro_rules! config {
    (@argument $type:ty) => { $type };
    (@argument $type:ty as $given:ty) => { $given };
    (
        $(#[$doc:meta])*
        $name:ident,
        required {
            $($(#[$required_doc:meta])* $required:ident: $required_type:ty $(as $given:ty)?,)*
        }
        optional {
            $($(#[$option_doc:meta])* $option:ident: $type:ty = $default:expr => $builder:ident($argument:ty) $(via $middle:ty)?,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$required_doc])* pub $required: $required_type,)*
            $($(#[$option_doc])* pub $option: $type,)*
        }

        impl $name {
            /// A config with every option at its default.
            #[must_use]
            #[allow(clippy::new_without_default, reason = "Burn's configs have no `Default`")]
            pub fn new(
                $($required: $crate::nn::config::config!(@argument $required_type $(as $given)?)),*
            ) -> Self {
                $(let $required: $required_type = $required.into();)*
                Self { $($option: $default,)* $($required,)* }
            }

            $(
                $(#[$option_doc])*
                #[must_use]
                pub fn $builder(mut self, $option: $argument) -> Self {
                    $(let $option: $middle = $option.into();)?
                    self.$option = $option.into();
                    self
                }
            )*
        }

        impl burn::config::Config for $name {}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Saved {
                    $($required: $required_type,)*
                    $($option: Option<$type>,)*
                }
                let Saved { $($required,)* $($option,)* } = Saved::deserialize(deserializer)?;
                Ok(Self { $($option: $option.unwrap_or_else(|| $default),)* $($required,)* })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&burn::config::config_to_json(self))
            }
        }
    };
}
pub(super) use config;
