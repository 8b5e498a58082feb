//! The macro that declares the config's raw tables.

/// Declares a table of the config, in which every key is optional and an unknown one is an error.
///
/// A key is written `name: Type = default`; without `= default` it takes its type's default. Doc comments on the table
/// and on its keys become the descriptions in the JSON Schema and the manual.
macro_rules! table {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty $(= $default:expr)?,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $name { $($(#[$meta])* pub $field: $type,)* }

        #[allow(clippy::derivable_impls)]
        impl Default for $name {
            fn default() -> Self { Self { $($field: table!(@default $($default)?),)* } }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}
pub(super) use table;
