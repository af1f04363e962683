//! JSON Schemas of TOML files, in the form that editors read.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::Value;

use crate::native::file::TaskFile;

/// The JSON Schema of a `task.toml` in Loopyard's own format.
pub fn task_schema() -> Value {
    schema_of::<TaskFile>()
}

/// The schema of a file's type, in draft 7, the newest that TOML's language servers all know.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// TOML has no null, and an editor would offer it for every optional key.
fn without_null(schema: &mut Schema) {
    for key in ["type", "anyOf", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        }
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
}
