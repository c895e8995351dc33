//! Wire types, session events and the `dsh/*` methods. Plain data: no I/O and no runtime.

pub mod editor;
pub mod events;
mod failure;
pub mod interaction;
mod log_line;
pub mod message;
pub mod methods;
pub mod model;
pub mod plugin;
mod raw_json;
pub mod review;
mod schema;
pub mod session;
pub mod view;

pub use failure::Failure;
pub use raw_json::RawJson;
pub use schema::schema;

/// The version that both sides put under `capabilities.experimental.dsh`.
pub const VERSION: u32 = 1;

/// Declares wire types with camel-case fields.
#[macro_export]
macro_rules! wire_structs {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $item
    )*};
}

/// Declares wire enums with kebab-case variants and camel-case fields.
#[macro_export]
macro_rules! wire_enums {
    ($($item:item)*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
        $item
    )*};
}

wire_structs! {
    #[derive(Default)]
    pub struct Empty {}
}

fn is_false(flag: &bool) -> bool {
    !flag
}
