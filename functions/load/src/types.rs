//! A column's type from the JSON Schema: the narrowest one that holds all that the schema lets through.

use engine::Step;
use pipeline::config::load::ColumnType;
use serde_json::Value;

use crate::value::Number;

/// The subschemas that all hold for one place in a record, in a schema whose `$ref`s are inlined. What is not
/// understood is left out, which can only make a type wider.
#[derive(Clone)]
pub struct Place<'a> {
    parts: Vec<&'a Value>,
}

impl<'a> Place<'a> {
    pub fn new(schemas: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut parts: Vec<_> = schemas.into_iter().collect();
        let mut next = 0;
        while let Some(&part) = parts.get(next) {
            next += 1;
            parts.extend(part["allOf"].as_array().into_iter().flatten());
            for choices in [&part["anyOf"], &part["oneOf"]].into_iter().filter_map(Value::as_array) {
                if let [only] = choices.iter().filter(|choice| choice["type"] != "null").collect::<Vec<_>>()[..] {
                    parts.push(only);
                }
            }
        }
        Self { parts }
    }

    pub fn follow(&self, steps: &[Step]) -> Self {
        steps.iter().fold(self.clone(), |place, step| match step {
            Step::Name(name) => place.member(name),
            Step::Index(_) | Step::Each => {
                let lists = place.parts.iter().filter(|part| part.get("prefixItems").is_none());
                Self::new(lists.filter_map(|part| part.get("items")))
            }
        })
    }

    fn member(&self, name: &str) -> Self {
        Self::new(self.parts.iter().filter_map(|part| part["properties"].get(name)))
    }

    /// The type of an automatic column, whose name joins its path with dots.
    pub fn dotted_type(&self, name: &str) -> Option<ColumnType> {
        name.split('.').fold(self.clone(), |place, name| place.member(name)).column_type()
    }

    pub fn column_type(&self) -> Option<ColumnType> {
        let has_format = |name| self.keyword("format").any(|format| format == name);
        let bounded = |keywords: [&'static str; 2]| keywords.iter().flat_map(|k| self.keyword(k)).any(Value::is_i64);
        Some(if self.is_only(&["integer"]) {
            let is_bounded = bounded(["minimum", "exclusiveMinimum"]) && bounded(["maximum", "exclusiveMaximum"]);
            match is_bounded || has_format("int32") || has_format("int64") {
                true => ColumnType::Integer,
                false => ColumnType::Decimal { precision: None, scale: Some(0) },
            }
        } else if self.is_only(&["integer", "number"]) {
            let steps = self.keyword("multipleOf").filter_map(|step| Number::parse(step.as_number()?.as_str()));
            ColumnType::Decimal { precision: None, scale: steps.map(|step| step.scale().clamp(0, 1000) as u32).min() }
        } else if self.is_only(&["boolean"]) {
            ColumnType::Boolean
        } else if self.is_only(&["string"]) && has_format("date") {
            ColumnType::Date
        } else if self.is_only(&["string"]) && has_format("date-time") {
            ColumnType::Timestamp
        } else if self.is_only(&["object", "array"]) {
            ColumnType::Json
        } else {
            return None;
        })
    }

    fn keyword(&self, name: &'static str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(name))
    }

    /// Whether the value is of one of these types, or null.
    fn is_only(&self, types: &[&str]) -> bool {
        self.keyword("type").any(|allowed| {
            let allowed = allowed.as_array().map_or(std::slice::from_ref(allowed), Vec::as_slice);
            let mut named = allowed.iter().filter(|name| *name != "null").peekable();
            named.peek().is_some() && named.all(|name| types.iter().any(|wanted| name == wanted))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn type_of(schema: Value) -> Option<ColumnType> {
        let root = json!({"properties": {"a": {"properties": {"b": schema}}}});
        Place::new([&root]).dotted_type("a.b")
    }

    #[test]
    fn a_type_holds_all_that_the_schema_allows() {
        let decimal = |scale| Some(ColumnType::Decimal { precision: None, scale });
        assert_eq!(type_of(json!({"type": "integer", "minimum": 0})), decimal(Some(0)));
        assert_eq!(type_of(json!({"type": "integer", "minimum": 0, "maximum": 9})), Some(ColumnType::Integer));
        assert_eq!(type_of(json!({"type": ["number", "null"], "multipleOf": 0.01})), decimal(Some(2)));
        assert_eq!(type_of(json!({"type": ["integer", "string"]})), None);
        assert_eq!(type_of(json!({"format": "date"})), None);
    }

    #[test]
    fn only_a_choice_with_null_is_followed() {
        let nullable = json!({"anyOf": [{"allOf": [{"type": "boolean"}]}, {"type": "null"}]});
        assert_eq!(type_of(nullable), Some(ColumnType::Boolean));
        assert_eq!(type_of(json!({"anyOf": [{"allOf": [{"type": "boolean"}]}, {"type": "string"}]})), None);
    }
}
