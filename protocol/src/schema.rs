use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{VERSION, events, methods, session, view};

/// The whole protocol as one JSON Schema document: `$defs`, and tables that point into it.
pub fn schema() -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    json!({
        "$schema": generator.settings().meta_schema,
        "title": "dsh protocol",
        "version": VERSION,
        "capabilities": generator.subschema_for::<session::Capabilities>(),
        "methods": methods::schemas(&mut generator),
        "events": events::schemas(&mut generator),
        "nodes": view::schemas(&mut generator),
        "$defs": generator.take_definitions(true),
    })
}
