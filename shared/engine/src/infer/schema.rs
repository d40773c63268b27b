//! The JSON Schema that accepts every value of a shape.

use serde_json::{Map, Value, json};

use super::shape::{Shape, seen};

/// How closely an inferred schema keeps to its samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct SchemaOptions {
    /// Require, at every depth, the fields that all samples had, and allow null only where a sample had it.
    /// Otherwise only top-level fields are required, and a field that is not required may be null.
    pub strict: bool,
    /// Give `multipleOf` to numbers that neither a double nor a 64-bit integer holds, so that Parquet takes them.
    pub exact_numbers: bool,
    /// Write `number` also where every sample was whole, because a later price or quantity may not be.
    pub allow_fractions: bool,
    /// Describe a field that was only ever null as text. It suits a table that keeps values of other types elsewhere.
    pub null_is_text: bool,
}

impl Shape {
    /// A JSON Schema that accepts all the values seen, and further fields. Call [`Self::settle`] first.
    pub fn schema(&self, options: SchemaOptions) -> Map<String, Value> {
        self.describe(options, true, false)
    }

    fn describe(&self, options: SchemaOptions, is_record: bool, is_optional: bool) -> Map<String, Value> {
        let mut schema = Map::new();
        let mut set = |keyword: &str, value: Value| schema.insert(keyword.to_owned(), value);
        let needs_decimal = options.exact_numbers
            && self.saw_all(if self.saw_all(seen::FRACTION) { seen::NOT_DOUBLE } else { seen::NOT_INT64 });
        let is_whole = !(self.saw_all(seen::FRACTION) || needs_decimal || options.allow_fractions);
        let types = [
            (seen::OBJECT, "object"),
            (seen::ARRAY, "array"),
            (seen::STRING, "string"),
            (seen::NUMBER, if is_whole { "integer" } else { "number" }),
            (seen::BOOLEAN, "boolean"),
            (if is_optional && !options.strict { 0 } else { seen::NULL }, "null"),
        ];
        match &types.iter().filter(|(kind, _)| self.saw_all(*kind)).map(|(_, name)| *name).collect::<Vec<_>>()[..] {
            ["null"] if options.null_is_text && !is_record => set("type", json!(["string", "null"])),
            // Null alone says nothing of what the field holds when it is set.
            [] | ["null"] => None,
            [only] => set("type", json!(only)),
            several => set("type", json!(several)),
        };
        for (counterexample, format) in [(seen::NOT_DATE, "date"), (seen::NOT_DATE_TIME, "date-time")] {
            if self.kinds() == seen::STRING && !self.saw_all(counterexample) {
                set("format", json!(format));
            }
        }
        if needs_decimal {
            let step = if self.scale == 0 { "1".into() } else { format!("0.{:0>1$}", 1, usize::from(self.scale)) };
            set("multipleOf", step.parse().expect("it is a JSON number"));
        }
        let is_required = |field: &Self| field.count == self.objects && (is_record || options.strict);
        let required: Vec<&str> = self.fields().filter(|(_, field)| is_required(field)).map(|(name, _)| name).collect();
        if !required.is_empty() {
            set("required", json!(required));
        }
        if !self.fields.is_empty() {
            let describe =
                |(name, field): (&str, &Self)| (name.to_owned(), field.describe(options, false, !is_required(field)));
            set("properties", self.fields().map(describe).collect());
        }
        if let Some(values) = self.values() {
            // An empty schema here would not mark the object as keyed.
            let any_type = || Map::from_iter([("description".to_owned(), json!("null in every sample"))]);
            let values = Some(values.describe(options, false, false)).filter(|schema| !schema.is_empty());
            set("additionalProperties", values.unwrap_or_else(any_type).into());
        }
        if let Some(items) = self.items() {
            set("items", items.describe(options, false, false).into());
        }
        schema
    }
}
