//! What a set of JSON values have in common, and the JSON Schema that accepts them all.

use engine::{Kind, Records, Step, Value};
use indexmap::IndexMap;
use serde_json::{Map, json};

/// An object with more names than this is keyed by data, such as user ids, and its names describe nothing.
const MOST_FIELDS: usize = 1000;

/// Every kind of value that was seen in one place. A string is only ever a string, whatever it spells.
#[derive(Default)]
pub struct Shape {
    seen: u64,
    null: bool,
    boolean: bool,
    integer: bool,
    decimal: bool,
    string: bool,
    /// The shape of the elements, if there was an array.
    items: Option<Box<Shape>>,
    objects: u64,
    fields: IndexMap<String, Shape>,
    keyed_by_data: bool,
}

impl Shape {
    pub fn observe(&mut self, value: Value<'_>) {
        self.seen += 1;
        match value.kind() {
            Kind::Null => self.null = true,
            Kind::Bool => self.boolean = true,
            Kind::String => self.string = true,
            Kind::Number if value.as_number().is_some_and(|digits| digits.contains(['.', 'e', 'E'])) => {
                self.decimal = true;
            }
            Kind::Number => self.integer = true,
            Kind::Array => {
                let items = self.items.get_or_insert_default();
                value.elements().for_each(|element| items.observe(element));
            }
            Kind::Object => {
                self.objects += 1;
                for (name, member) in value.members() {
                    if let Some(field) = self.field(&name) {
                        field.observe(member);
                    }
                }
            }
        }
    }

    /// Takes in everything that `other` has seen.
    pub fn absorb(&mut self, other: Shape) {
        self.seen += other.seen;
        self.objects += other.objects;
        self.null |= other.null;
        self.boolean |= other.boolean;
        self.integer |= other.integer;
        self.decimal |= other.decimal;
        self.string |= other.string;
        if let Some(items) = other.items {
            self.items.get_or_insert_default().absorb(*items);
        }
        if other.keyed_by_data {
            self.forget_fields();
        }
        for (name, shape) in other.fields {
            if let Some(field) = self.field(&name) {
                field.absorb(shape);
            }
        }
    }

    pub fn seen(&self) -> u64 {
        self.seen
    }

    pub fn fields(&self) -> &IndexMap<String, Shape> {
        &self.fields
    }

    /// The fields, if taking the value apart into them loses nothing: it was always an object, or null.
    pub fn parts(&self) -> Option<&IndexMap<String, Shape>> {
        let ever_whole = self.boolean || self.integer || self.decimal || self.string || self.items.is_some();
        (!ever_whole && !self.fields.is_empty()).then_some(&self.fields)
    }

    /// The shape of the elements, if there was an array that had any.
    pub fn items(&self) -> Option<&Shape> {
        self.items.as_deref().filter(|items| items.seen > 0)
    }

    /// The way to the longest list of objects that every one of these values has, as the pages of an API do.
    pub fn enveloped_list(&self) -> Option<(Vec<Step>, u64)> {
        if self.objects < self.seen {
            let items = self.items().filter(|items| items.objects == items.seen && self.types() == ["array"])?;
            return Some((vec![Step::Each], items.seen));
        }
        let always = self.fields.iter().filter(|(_, field)| field.seen == self.objects);
        let lists = always.filter_map(|(name, field)| {
            let (steps, length) = field.enveloped_list()?;
            Some(([vec![Step::Name(name.clone())], steps].concat(), length))
        });
        lists.min_by_key(|(_, length)| std::cmp::Reverse(*length))
    }

    /// The schema for a dataset whose records have this shape, and are found in files as `records` says.
    pub fn dataset_schema(&self, records: &Records) -> serde_json::Value {
        let mut root = Map::from_iter([("$schema".into(), json!("https://json-schema.org/draft/2020-12/schema"))]);
        // Described as a list, records cannot be mistaken for that list (if they are arrays) or for their envelope.
        let describes_list = match records {
            // A whole document is the record, so there is no list to describe.
            Records::At(path) if path.steps().is_empty() => false,
            Records::At(path) if matches!(path.steps()[0], Step::Name(_)) => true,
            _ => self.items.is_some(),
        };
        if describes_list {
            root.extend([("type".into(), json!("array")), ("items".into(), self.schema().into())]);
        } else {
            root.extend(self.schema());
        }
        root.into()
    }

    fn schema(&self) -> Map<String, serde_json::Value> {
        let mut schema = Map::new();
        match self.types().as_slice() {
            // Null alone says nothing of what the field holds when it is set.
            [] | ["null"] => None,
            [only] => schema.insert("type".into(), json!(only)),
            several => schema.insert("type".into(), json!(several)),
        };
        let always = self.fields.iter().filter(|(_, field)| field.seen == self.objects);
        let required: Vec<&String> = always.map(|(name, _)| name).collect();
        if !required.is_empty() {
            schema.insert("required".into(), json!(required));
        }
        if !self.fields.is_empty() {
            let properties = self.fields.iter().map(|(name, field)| (name.clone(), field.schema()));
            schema.insert("properties".into(), properties.collect());
        }
        if let Some(items) = self.items() {
            schema.insert("items".into(), items.schema().into());
        }
        schema
    }

    fn types(&self) -> Vec<&'static str> {
        let types = [
            ("object", self.objects > 0),
            ("array", self.items.is_some()),
            ("string", self.string),
            ("number", self.decimal),
            ("integer", self.integer && !self.decimal),
            ("boolean", self.boolean),
            ("null", self.null),
        ];
        types.into_iter().filter_map(|(name, seen)| seen.then_some(name)).collect()
    }

    fn field(&mut self, name: &str) -> Option<&mut Shape> {
        if !self.keyed_by_data && !self.fields.contains_key(name) {
            self.fields.insert(name.to_owned(), Shape::default());
            if self.fields.len() > MOST_FIELDS {
                self.forget_fields();
            }
        }
        self.fields.get_mut(name)
    }

    fn forget_fields(&mut self) {
        self.keyed_by_data = true;
        self.fields = IndexMap::new();
    }
}
