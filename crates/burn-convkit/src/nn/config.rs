//! Burn's `Config` derive, with three differences. A builder may convert its argument. An option that
//! a saved file lacks takes its default, so that files outlive new options. An unknown key is an
//! error, since a misspelt option would otherwise take its default too.

macro_rules! config {
    (@first $type:ty $(, $other:ty)?) => { $type };
    (
        $(#[$doc:meta])*
        $name:ident {
            $($(#[$required_doc:meta])* $required:ident: $required_type:ty $(as $given:ty)?,)+
        } options {
            $($(#[$option_doc:meta])* $option:ident: $type:ty = $default:expr => $builder:ident($argument:ty),)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$required_doc])* pub $required: $required_type,)+
            $($(#[$option_doc])* pub $option: $type,)+
        }

        impl $name {
            /// A config with every option at its default.
            pub fn new($($required: config!(@first $($given,)? $required_type)),+) -> Self {
                Self { $($required: $required.into(),)+ $($option: $default,)+ }
            }

            $(
                $(#[$option_doc])*
                pub fn $builder(mut self, $option: $argument) -> Self {
                    self.$option = $option.into();
                    self
                }
            )+
        }

        impl burn::config::Config for $name {}

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                #[serde(deny_unknown_fields)]
                struct Saved {
                    $($required: $required_type,)+
                    $($option: Option<$type>,)+
                }
                let Saved { $($required,)+ $($option,)+ } = Saved::deserialize(deserializer)?;
                Ok(Self { $($required,)+ $($option: $option.unwrap_or_else(|| $default),)+ })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&burn::config::config_to_json(self))
            }
        }
    };
}
