//! A schema generated from a whole file describes the list of its records. This takes it apart, so that it streams.

use serde_json::Value;
use url::Url;

use super::documents::Documents;
use super::node::{SchemaNode, Structure};
use crate::path::Step;

/// Keywords that would need all the records at once, or each one's position.
const UNSTREAMABLE: [&str; 8] =
    ["prefixItems", "contains", "unevaluatedItems", "not", "if", "enum", "const", "$dynamicRef"];

/// What a schema asks of a file's records as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct ListRules {
    pub min_items: u64,
    pub max_items: Option<u64>,
    pub unique_items: bool,
}

fn describes_list(schema: &Value) -> bool {
    let has = |keywords: [&str; 2]| keywords.iter().any(|keyword| schema.get(keyword).is_some());
    let is_all_about_items = has(["items", "prefixItems"]) && !has(["properties", "required"]);
    match &schema["type"] {
        Value::Array(types) => {
            types.contains(&"array".into())
                && (is_all_about_items || types.iter().all(|name| name == "array" || name == "null"))
        }
        Value::Null => is_all_about_items,
        name => name == "array",
    }
}

/// Where the part about the records is, if the root describes the envelope that `steps` lead through.
pub(super) fn records_in_envelope(documents: &Documents, steps: &[Step]) -> Option<Url> {
    let (way, rest) = steps.split_at(steps.iter().rposition(Step::is_wildcard)?);
    let container = SchemaNode::new(documents, Some(documents.root.clone())).follow(way);
    let is_envelope = match rest[0] {
        Step::Members => container.structure() == Structure::Map,
        _ => container.parts().iter().any(|(_, part)| describes_list(part)),
    };
    if !is_envelope || !way.iter().any(|step| matches!(step, Step::Name(_))) {
        return None;
    }
    // The schema of an array of records is taken as it is, with its rules for the whole list.
    let part = if rest == [Step::Each] { container } else { container.follow(rest) };
    part.parts().first().map(|&(url, _)| url.clone())
}

/// If the root describes a list: where the schema of its items is, if anywhere, and the list's own rules.
pub(super) fn split(documents: &Documents) -> Result<Option<(Option<Url>, ListRules)>, String> {
    let root = SchemaNode::new(documents, Some(documents.root.clone()));
    let parts = root.parts();
    if !parts.iter().any(|(_, schema)| describes_list(schema)) {
        return Ok(None);
    }
    let mut items = None;
    let mut rules = ListRules::default();
    for (url, schema) in parts {
        if schema["items"].is_array() {
            return Err("it describes the list of records, and the brackets around its \"items\" make that apply to \
                the first record alone; remove them"
                .to_owned());
        }
        let branches = |keyword| schema[keyword].as_array().into_iter().flatten().filter(|it| it["type"] != "null");
        let choice = ["anyOf", "oneOf"].into_iter().find(|keyword| branches(*keyword).count() > 1);
        let again = schema.get("items").and(items.as_ref()).map(|_| "second items");
        if let Some(keyword) =
            UNSTREAMABLE.into_iter().find(|keyword| schema.get(keyword).is_some()).or(choice).or(again)
        {
            return Err(format!(
                "it describes the list of records, and its {keyword:?} cannot be checked one record at a time; \
                 give \"items\" one schema that every record must meet"
            ));
        }
        items = items.or(documents.child(url, &["items"]));
        let bound = |keyword| schema.get(keyword).and_then(Value::as_f64).map(|bound| bound as u64);
        rules.min_items = rules.min_items.max(bound("minItems").unwrap_or(0));
        rules.max_items = rules.max_items.into_iter().chain(bound("maxItems")).min();
        rules.unique_items |= schema.get("uniqueItems") == Some(&Value::Bool(true));
    }
    Ok(Some((items, rules)))
}
