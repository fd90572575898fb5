//! Writes an upgraded configuration as YAML, with its keys in the order in which people write them.

use serde_json::{Map, Value, json};

use crate::plan::Point;

/// These keys come first in a mapping, in this order.
const LEADING: [&str; 13] = [
    "apiVersion",
    "kind",
    "schedulerName",
    "urlPrefix",
    "name",
    "type",
    "key",
    "utilization",
    "defaultingType",
    "percentageOfNodesToScore",
    "plugins",
    "multiPoint",
    "leaderElect",
];

/// Kubernetes reads YAML 1.1, in which these words are booleans or null unless they are quoted.
const RESERVED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

pub(super) fn yaml(document: &Value) -> String {
    lines(document).join("\n") + "\n"
}

/// A JSON object that leaves out the fields that are null or empty.
pub(super) fn object<K: Into<String>>(fields: impl IntoIterator<Item = (K, Value)>) -> Value {
    let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    let kept = fields.into_iter().filter(|(_, value)| !is_empty(value));
    Value::Object(kept.map(|(key, value)| (key.into(), value)).collect::<Map<_, _>>())
}

/// The text in double quotes, with everything but printable ASCII escaped.
pub(super) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        ..='\u{FFFF}' => format!("\\u{:04X}", u32::from(c)),
        _ => format!("\\U{:08X}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn lines(value: &Value) -> Vec<String> {
    let mut all = Vec::new();
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| rank(key));
            for (key, value) in fields {
                let indent = match value {
                    Value::Object(fields) if !fields.is_empty() => "  ",
                    Value::Array(items) if !items.is_empty() => "",
                    _ => {
                        all.push(format!("{}: {}", text(key), lines(value).concat()));
                        continue;
                    }
                };
                all.push(format!("{}:", text(key)));
                all.extend(lines(value).iter().map(|line| format!("{indent}{line}")));
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, line) in items.iter().flat_map(|item| lines(item).into_iter().enumerate()) {
                all.push(format!("{}{line}", if index == 0 { "- " } else { "  " }));
            }
        }
        Value::String(value) => all.push(text(value)),
        Value::Number(number) => {
            let float = number.as_f64().filter(|_| number.is_f64());
            all.push(float.map_or_else(|| number.to_string(), |float| float.to_string()));
        }
        other => all.push(other.to_string()),
    }
    all
}

fn rank(key: &str) -> usize {
    let mut order = LEADING.into_iter().chain(Point::ALL.map(Point::name));
    order.position(|each| each == key).unwrap_or(usize::MAX)
}

fn text(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c))
        && !RESERVED.contains(&&*text.to_ascii_lowercase());
    if is_plain { text.into() } else { quoted(text) }
}
