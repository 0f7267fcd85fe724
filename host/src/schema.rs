//! JSON Schemas derived from Rust types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

/// The schema of `T`, without the references and annotations that some providers refuse.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("title");
            schema.remove("format");
        }));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
