//! The JSON encoding of an OTLP `ExportLogsServiceRequest`.

use dsh_core::telemetry::Record;
use serde_json::{Value, json};

const SEVERITY_INFO: u8 = 9;

pub(super) fn encode(records: &[Record]) -> String {
    let service = json!({"service.name": "dsh", "service.version": env!("CARGO_PKG_VERSION")});
    let scope = json!({
        "scope": {"name": "dsh"},
        "logRecords": records.iter().map(log_record).collect::<Vec<_>>(),
    });
    let resource = json!({"resource": {"attributes": pairs(&service)}, "scopeLogs": [scope]});
    json!({"resourceLogs": [resource]}).to_string()
}

fn log_record(record: &Record) -> Value {
    json!({
        "timeUnixNano": record.time.saturating_mul(1_000_000).to_string(),
        "severityNumber": SEVERITY_INFO,
        "eventName": record.name,
        "attributes": pairs(&json!({"session.id": record.session_id, "dsh.seq": record.seq})),
        "body": any_value(&record.body),
    })
}

fn pairs(object: &Value) -> Vec<Value> {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Null => json!({"stringValue": ""}),
        Value::Bool(flag) => json!({"boolValue": flag}),
        Value::Number(number) if number.is_i64() => json!({"intValue": number.to_string()}),
        Value::Number(number) => json!({"doubleValue": number.as_f64()}),
        Value::String(text) => json!({"stringValue": text}),
        Value::Array(items) => {
            json!({"arrayValue": {"values": items.iter().map(any_value).collect::<Vec<_>>()}})
        }
        Value::Object(_) => json!({"kvlistValue": {"values": pairs(value)}}),
    }
}
