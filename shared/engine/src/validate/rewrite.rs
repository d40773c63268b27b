//! Rewrites a schema as it is read, so that the validator gives it the meaning that its author meant.

use std::collections::HashMap;

use percent_encoding::utf8_percent_encode;
use serde_json::{Map, Value, json};

use super::documents::UNSAFE_IN_URI;
use super::keywords::{NAMING, is_among};
use super::patterns::respell;

/// OpenAPI before 3.1 has the keywords of this draft, such as a boolean `exclusiveMinimum`.
const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";

/// Whether the document is OpenAPI of any version.
pub fn is_openapi(document: &Value) -> bool {
    document["openapi"].is_string() || document["swagger"].is_string()
}

/// Whether it is OpenAPI 3.0 or 2, whose schemas are a dialect of their own. Those of 3.1 are JSON Schema.
pub fn is_early_openapi(document: &Value) -> bool {
    document["swagger"].is_string() || document["openapi"].as_str().is_some_and(|version| version.starts_with("3.0"))
}

/// `in_openapi` says that a document of [`is_early_openapi`] led here. `patterns` gains each new spelling of a
/// pattern, with the one that was written.
pub fn rewrite(document: &mut Value, in_openapi: bool, patterns: &mut HashMap<String, String>) {
    let is_early_openapi = is_early_openapi(document) || in_openapi && document.get("$schema").is_none();
    if is_early_openapi && let Some(keywords) = document.as_object_mut() {
        keywords.insert("$schema".to_owned(), DRAFT_4.into());
    }
    // A key that is respelled could no longer be pointed at.
    let keeps_keys = document.to_string().contains("/patternProperties/");
    let mut respelled = |written: String| {
        let pattern = respell(&written);
        patterns.insert(pattern.clone(), written);
        pattern
    };
    for_each_object(document, &mut |keywords| {
        // Generators write references such as `#/definitions/List<Order>`, which are no valid URIs until escaped.
        if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
            *reference = utf8_percent_encode(reference, UNSAFE_IN_URI).to_string();
        }
        if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
            *pattern = respelled(std::mem::take(pattern));
        }
        if let Some(Value::Object(schemas)) = keywords.get_mut("patternProperties").filter(|_| !keeps_keys) {
            *schemas = std::mem::take(schemas).into_iter().map(|(key, schema)| (respelled(key), schema)).collect();
        }
        if is_early_openapi {
            apply_nullable(keywords);
        }
    });
}

/// Visits every object that may be a schema, the inner ones first. Literal values are left as they are.
fn for_each_object(value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
    match value {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| for_each_object(schema, visit)),
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut() {
                match value {
                    Value::Object(named) if is_among(NAMING, keyword) || is_among("schemas responses", keyword) => {
                        named.values_mut().for_each(|schema| for_each_object(schema, visit));
                    }
                    _ if is_among("const enum default example examples", keyword) => {}
                    _ => for_each_object(value, visit),
                }
            }
            visit(keywords);
        }
        _ => {}
    }
}

/// Says in JSON Schema's own words what OpenAPI's `nullable` says.
fn apply_nullable(keywords: &mut Map<String, Value>) {
    let flags = ["nullable", "x-nullable"].map(|flag| keywords.get(flag) == Some(&Value::Bool(true)));
    if !flags.contains(&true) {
        return;
    }
    keywords.shift_remove("nullable");
    if let Some(name) = keywords.get_mut("type").filter(|name| name.is_string() && *name != "null") {
        *name = json!([name, "null"]);
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.extend((!values.contains(&Value::Null)).then_some(Value::Null));
    }
    let applied: Map<_, _> = ["$ref", "allOf", "anyOf", "oneOf", "not"]
        .iter()
        .filter_map(|name| keywords.shift_remove_entry(*name))
        .collect();
    if !applied.is_empty() {
        keywords.insert("anyOf".to_owned(), json!([applied, {"type": "null"}]));
    }
}
