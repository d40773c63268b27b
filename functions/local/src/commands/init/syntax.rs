//! Writes users' text into TOML, JSON and file patterns, so that it stays text.

use serde_json::Value;

pub fn is_bare_key(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

pub fn toml_key(name: &str) -> String {
    if is_bare_key(name) { name.to_owned() } else { toml_string(name) }
}

/// A TOML string on one line, so that it can be a key or lie in a comment. JSON's escapes are all TOML's too.
pub fn toml_string(text: &str) -> String {
    if text.contains('"') && !text.contains(|c: char| c == '\'' || c.is_control()) {
        return format!("'{text}'");
    }
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

/// The pattern that matches this key and no other.
pub fn literal_pattern(key: &str) -> String {
    key.chars().flat_map(|c| "*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// JSON in which an object that holds no other takes one line, so that a schema has a line for each field.
pub fn readable_json(value: &Value, indent: &str) -> String {
    let inner = format!("{indent}  ");
    match value {
        Value::Array(elements) => format!("[{}]", elements.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let member =
                |(name, value): (&String, _)| format!("{}: {}", Value::from(&**name), readable_json(value, &inner));
            let texts: Vec<String> = members.iter().map(member).collect();
            match members.values().any(Value::is_object) {
                true => format!("{{\n{inner}{}\n{indent}}}", texts.join(&format!(",\n{inner}"))),
                false => format!("{{{}}}", texts.join(", ")),
            }
        }
        scalar => scalar.to_string(),
    }
}
