//! Walks a schema as a description of the records: which fields there are, and of what types.

use indexmap::IndexSet;
use serde_json::Value;
use url::Url;

use super::documents::Documents;
use crate::path::Step;
use crate::types::{ColumnType, Number};

/// How many subschemas one node takes in, since `$ref`s can multiply. Those beyond allow anything.
const MOST_SUBSCHEMAS: usize = 10_000;

/// JSON Schema's types, as bits of a set. `FRACTION` stands for the numbers that are no integers.
const NULL: u8 = 1;
const BOOLEAN: u8 = 2;
const INTEGER: u8 = 4;
const FRACTION: u8 = 8;
const STRING: u8 = 16;
const ARRAY: u8 = 32;
const OBJECT: u8 = 64;
const ANY_TYPE: u8 = 127;

/// What a schema says of one place in a record, with `$ref`, `allOf`, `anyOf`, `oneOf` and `then` followed.
/// A keyword that is not understood is left out, which can only make the description wider.
///
/// A recursive schema has no end, so whoever descends stops at a node that [repeats](Self::repeats) an ancestor.
#[derive(Clone)]
pub struct SchemaNode<'a> {
    documents: &'a Documents,
    rule: Rule<'a>,
}

/// The form of the values at one place, null aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// Strings, numbers or booleans.
    Scalar,
    /// An object with named [properties](SchemaNode::properties).
    Object,
    /// An object that is keyed by id: it names no property, and describes its [values](SchemaNode::values).
    Map,
    /// An array of [items](SchemaNode::items).
    Array,
    /// Several of these, or an object of which nothing more is known.
    Mixed,
    /// The schema does not say.
    Unknown,
}

#[derive(Clone)]
enum Rule<'a> {
    /// One subschema's own keywords.
    Keywords(Url, &'a Value),
    /// With no rule in it, this allows anything.
    All(Vec<Rule<'a>>),
    Any(Vec<Rule<'a>>),
}

const ANYTHING: Rule<'static> = Rule::All(Vec::new());

impl<'a> Rule<'a> {
    /// The subschema at `url`, and those that it applies to the same value. `trail` holds the ones being expanded.
    fn expand(documents: &'a Documents, url: Option<Url>, trail: &mut Vec<Url>, budget: &mut usize) -> Self {
        let Some(url) = url.filter(|url| *budget > 0 && !trail.contains(url)) else { return ANYTHING };
        let Some(schema) = documents.get(&url) else { return ANYTHING };
        *budget -= 1;
        trail.push(url.clone());
        let mut expand = |url| Self::expand(documents, url, trail, budget);
        let mut rules = vec![Self::Keywords(url.clone(), schema)];
        rules.extend(schema["$ref"].as_str().map(|reference| expand(documents.resolve(&url, reference))));
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let Some(branches) = schema[keyword].as_array() else { continue };
            let branches = (0..branches.len()).map(|at| expand(documents.child(&url, &[keyword, &at.to_string()])));
            rules.push(if keyword == "allOf" { Self::All(branches.collect()) } else { Self::Any(branches.collect()) });
        }
        if schema.get("if").is_some() {
            rules.push(Self::Any(["then", "else"].map(|keyword| expand(documents.child(&url, &[keyword]))).into()));
        }
        trail.pop();
        Self::All(rules)
    }

    /// The branches of a choice that allow one of `types`.
    fn allowing(branches: &[Self], types: u8) -> impl Iterator<Item = &Self> {
        branches.iter().filter(move |branch| branch.types() & types != 0)
    }

    /// The types that a valid value can have.
    fn types(&self) -> u8 {
        match self {
            Self::Keywords(_, schema) => declared_types(schema),
            Self::All(rules) => rules.iter().fold(ANY_TYPE, |types, rule| types & rule.types()),
            Self::Any(rules) => rules.iter().fold(0, |types, rule| types | rule.types()),
        }
    }

    /// The types that the schema describes. Unlike [`Self::types`], this passes over a branch that says nothing.
    fn described_types(&self) -> Option<u8> {
        match self {
            Self::Keywords(_, schema) => match declared_types(schema) {
                ANY_TYPE if schema.get("properties").is_some() => Some(OBJECT),
                ANY_TYPE if schema.get("items").is_some() => Some(ARRAY),
                ANY_TYPE => None,
                types => Some(types),
            },
            Self::All(rules) => rules.iter().filter_map(Self::described_types).reduce(|one, other| one & other),
            Self::Any(rules) => rules.iter().filter_map(Self::described_types).reduce(|one, other| one | other),
        }
    }

    /// The least upper limit that holds for every valid value but null, where `limit` reads one subschema's.
    fn limit<T: Ord>(&self, limit: &impl Fn(&Value) -> Option<T>) -> Option<T> {
        match self {
            Self::Keywords(_, schema) => limit(schema),
            Self::All(rules) => rules.iter().filter_map(|rule| rule.limit(limit)).min(),
            Self::Any(rules) => {
                let limits: Option<Vec<T>> = Self::allowing(rules, !NULL).map(|rule| rule.limit(limit)).collect();
                limits?.into_iter().max()
            }
        }
    }

    /// The subschemas in their order. Without `choices`, only those that every valid value but null must meet.
    fn subschemas<'r>(&'r self, choices: bool, found: &mut Vec<(&'r Url, &'a Value)>) {
        match self {
            Self::Keywords(url, schema) => found.push((url, schema)),
            Self::All(rules) => rules.iter().for_each(|rule| rule.subschemas(choices, found)),
            Self::Any(rules) if choices || Self::allowing(rules, !NULL).count() == 1 => {
                Self::allowing(rules, !NULL).for_each(|rule| rule.subschemas(choices, found));
            }
            Self::Any(_) => {}
        }
    }

    /// The rule for what lies in a `container`, where `inner` gives each subschema's part of it.
    fn inside(&self, container: u8, inner: &mut impl FnMut(&Url, &'a Value) -> Self) -> Self {
        match self {
            Self::Keywords(url, schema) => inner(url, schema),
            Self::All(rules) => {
                let rules = rules.iter().map(|rule| rule.inside(container, inner));
                Self::All(rules.filter(|rule| !matches!(rule, Self::All(none) if none.is_empty())).collect())
            }
            Self::Any(rules) => {
                Self::Any(Self::allowing(rules, container).map(|rule| rule.inside(container, inner)).collect())
            }
        }
    }
}

/// The types that one subschema's `type`, `enum` and `const` allow.
fn declared_types(schema: &Value) -> u8 {
    let named = |name: &Value| match name.as_str() {
        Some("null") => NULL,
        Some("boolean") => BOOLEAN,
        Some("integer") => INTEGER,
        Some("number") => INTEGER | FRACTION,
        Some("string") => STRING,
        Some("array") => ARRAY,
        Some("object") => OBJECT,
        _ => ANY_TYPE,
    };
    let of = |value: &Value| match value {
        Value::Null => NULL,
        Value::Bool(_) => BOOLEAN,
        Value::Number(number) if number.is_i64() => INTEGER,
        Value::Number(_) => INTEGER | FRACTION,
        Value::String(_) => STRING,
        Value::Array(_) => ARRAY,
        Value::Object(_) => OBJECT,
    };
    let by_name = match &schema["type"] {
        Value::Array(names) => names.iter().fold(0, |types, name| types | named(name)),
        _ if schema == false => 0,
        name => named(name),
    };
    let listed = schema["enum"].as_array().map(|values| values.iter().fold(0, |types, value| types | of(value)));
    by_name & listed.unwrap_or(ANY_TYPE) & schema.get("const").map_or(ANY_TYPE, of)
}

impl<'a> SchemaNode<'a> {
    /// The node of the subschema at `url`. With none, it allows anything.
    pub(super) fn new(documents: &'a Documents, url: Option<Url>) -> Self {
        Self { documents, rule: Rule::expand(documents, url, &mut Vec::new(), &mut { MOST_SUBSCHEMAS }) }
    }

    /// The subschemas that every valid value but null must meet.
    pub(super) fn parts(&self) -> Vec<(&Url, &'a Value)> {
        let mut parts = Vec::new();
        self.rule.subschemas(false, &mut parts);
        parts
    }

    /// The values of a keyword, in every branch.
    fn keyword(&self, name: &'static str) -> Vec<&'a Value> {
        let mut all = Vec::new();
        self.rule.subschemas(true, &mut all);
        all.into_iter().filter_map(|(_, schema)| schema.get(name)).collect()
    }

    /// `choices` gives, for one subschema, the keys of the subschemas of which the inner value meets one.
    fn inside<'k>(&self, container: u8, choices: impl Fn(&'a Value) -> Vec<Vec<&'k str>>) -> Self {
        let (documents, budget) = (self.documents, &mut { MOST_SUBSCHEMAS });
        let rule = self.rule.inside(container, &mut |url, schema| {
            let expand = |keys: Vec<_>| Rule::expand(documents, documents.child(url, &keys), &mut Vec::new(), budget);
            let mut rules: Vec<_> = choices(schema).into_iter().map(expand).collect();
            if rules.len() > 1 { Rule::Any(rules) } else { rules.pop().unwrap_or(ANYTHING) }
        });
        Self { documents, rule }
    }

    /// The member of an object that has this name.
    pub fn member(&self, name: &str) -> Self {
        self.inside(OBJECT, |schema| match schema["properties"].get(name) {
            Some(_) => vec![vec!["properties", name]],
            None => other_members(schema),
        })
    }

    /// The members that the schema names, in its order. Those of all branches of a choice are listed.
    pub fn properties(&self) -> Vec<(&'a str, Self)> {
        let names = self.keyword("properties").into_iter().filter_map(Value::as_object).flat_map(|all| all.keys());
        names.collect::<IndexSet<_>>().into_iter().map(|name| (name.as_str(), self.member(name))).collect()
    }

    /// The members that the schema does not name: `additionalProperties` and `patternProperties`.
    pub fn values(&self) -> Self {
        self.inside(OBJECT, other_members)
    }

    /// The elements of an array. Those of a tuple differ by position, so nothing is said of them.
    pub fn items(&self) -> Self {
        self.inside(ARRAY, |schema| match schema["items"].is_array() || schema.get("prefixItems").is_some() {
            true => Vec::new(),
            false => vec![vec!["items"]],
        })
    }

    /// The JSON that a string holds: `contentSchema`.
    pub fn content(&self) -> Self {
        self.inside(STRING, |_| vec![vec!["contentSchema"]])
    }

    /// An element of a field that is either an array or a lone element.
    pub fn one_of_many(&self) -> Self {
        Some(self.items()).filter(|items| items.structure() != Structure::Unknown).unwrap_or_else(|| self.clone())
    }

    /// Whether the schema describes both strings and numbers or booleans here, which look alike in a CSV.
    pub fn mixes_strings_with_other_scalars(&self) -> bool {
        let types = self.rule.described_types().unwrap_or(0);
        types & STRING != 0 && types & (BOOLEAN | INTEGER | FRACTION) != 0
    }

    /// The place that a path's steps lead to.
    pub fn follow(&self, steps: &[Step]) -> Self {
        steps.iter().fold(self.clone(), |node, step| match step {
            Step::Name(name) => node.member(name),
            Step::Members => node.values(),
            Step::Filter(_) if node.structure() != Structure::Array => node.values(),
            Step::Index(_) | Step::Each | Step::Filter(_) => node.items(),
            // A schema describes values, not their names or indexes.
            Step::Key => Self::new(node.documents, None),
        })
    }

    /// The form that the schema describes here. A valid value can still have another, if a branch of a choice leaves
    /// it open, or if `properties` or `items` come with no `type`.
    pub fn structure(&self) -> Structure {
        let describes =
            |keyword| self.keyword(keyword).iter().any(|it| it.as_object().is_some_and(|it| !it.is_empty()));
        match self.rule.described_types().unwrap_or(0) & !NULL {
            0 => Structure::Unknown,
            ARRAY => Structure::Array,
            OBJECT if describes("properties") => Structure::Object,
            OBJECT if describes("additionalProperties") || describes("patternProperties") => Structure::Map,
            types if types & (ARRAY | OBJECT) == 0 => Structure::Scalar,
            _ => Structure::Mixed,
        }
    }

    /// Whether the same subschemas describe what lies in both, as where a recursive schema comes round again.
    pub fn repeats(&self, other: &Self) -> bool {
        let contents = |node: &Self| -> IndexSet<*const Value> {
            let keywords = ["properties", "items", "additionalProperties", "patternProperties"];
            keywords.into_iter().flat_map(|keyword| node.keyword(keyword)).map(std::ptr::from_ref).collect()
        };
        let own = contents(self);
        !own.is_empty() && own == contents(other)
    }

    /// Whether every valid value but null has this `format`.
    pub fn has_format(&self, format: &str) -> bool {
        self.always(|schema| schema["format"] == format)
    }

    fn always(&self, holds: impl Fn(&Value) -> bool) -> bool {
        self.rule.limit(&|schema| holds(schema).then_some(())).is_some()
    }

    /// Whether every valid value but null is an integer, of whatever size.
    pub fn is_integer(&self) -> bool {
        self.rule.types() & !NULL == INTEGER
    }

    /// The narrowest type that holds every valid value, or `None` where only text does.
    pub fn column_type(&self) -> Option<ColumnType> {
        let has_bound = |keywords: [&str; 2]| self.always(|schema| keywords.iter().any(|name| schema[name].is_i64()));
        Some(match self.rule.types() & !NULL {
            INTEGER if self.has_format("int32") || self.has_format("int64") => ColumnType::Integer,
            INTEGER if has_bound(["minimum", "exclusiveMinimum"]) && has_bound(["maximum", "exclusiveMaximum"]) => {
                ColumnType::Integer
            }
            INTEGER => ColumnType::Decimal { precision: None, scale: Some(0) },
            types if types == INTEGER | FRACTION => {
                let scale = self.rule.limit(&|schema| {
                    Some(Number::parse(schema["multipleOf"].as_number()?.as_str()).ok()?.scale().clamp(0, 1000) as u32)
                });
                // With no precision, whole steps would pass for `integer`, to which Parquet gives only 64 bits.
                ColumnType::Decimal { precision: (scale == Some(0)).then_some(38), scale }
            }
            BOOLEAN => ColumnType::Boolean,
            STRING if self.has_format("date") => ColumnType::Date,
            STRING if self.has_format("date-time") => ColumnType::Timestamp,
            types if types != 0 && types & !(ARRAY | OBJECT) == 0 => ColumnType::Json,
            _ => return None,
        })
    }
}

/// The keys of the subschemas of which a member meets one, if `properties` does not name it.
fn other_members(schema: &Value) -> Vec<Vec<&str>> {
    let patterns = schema["patternProperties"].as_object().into_iter().flat_map(|patterns| patterns.keys());
    patterns.map(|pattern| vec!["patternProperties", pattern]).chain([vec!["additionalProperties"]]).collect()
}
