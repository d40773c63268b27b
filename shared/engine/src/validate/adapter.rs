//! Lets `jsonschema` read the tape in place.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object, cmp};

use super::number::Digits;
use crate::parse::{self, Children, Kind, Name, Numbers, Value};

/// The tape as a JSON representation.
pub struct Tape;

impl Json for Tape {
    type Node<'a> = Value<'a>;
    type PreparedKey = Name;
    type StringBuffer = Vec<parse::Node>;

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Name {
        Name::new(key)
    }

    fn with_string_node<T>(buffer: &mut Self::StringBuffer, string: &str, f: impl FnOnce(Value<'_>) -> T) -> T {
        parse::Tape::with_text(string, buffer, f)
    }
}

impl<'a> Node<'a, Tape> for Value<'a> {
    type Object = Members<'a>;
    type Array = Value<'a>;
    type Number = Digits<'a>;

    #[inline(always)]
    fn as_object(&self) -> Option<Members<'a>> {
        (self.kind() == Kind::Object).then(|| Members { object: *self, rest: Cell::new(self.children()) })
    }

    #[inline]
    fn as_array(&self) -> Option<Value<'a>> {
        (self.kind() == Kind::Array).then_some(*self)
    }

    #[inline(always)]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        self.as_str()
    }

    #[inline]
    fn as_number(&self) -> Option<Digits<'a>> {
        self.is_number().then_some(Digits(*self))
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        self.as_bool()
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.kind() == Kind::Null
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.kind() == Kind::Number
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.kind() {
            Kind::Null => JsonType::Null,
            Kind::Bool => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    /// A character takes one to four bytes, which mostly settles it without counting.
    #[inline]
    fn string_length_within(&self, least: u64, most: u64) -> Option<bool> {
        let text = self.as_str()?;
        let bytes = text.len() as u64;
        let is_certain = least <= bytes.div_ceil(4) && bytes <= most;
        Some(is_certain || (least..=most).contains(&if text.is_ascii() { bytes } else { text.chars().count() as u64 }))
    }

    fn equals_value(&self, expected: &serde_json::Value) -> bool {
        use serde_json::Value as Expected;
        match (self.kind(), expected) {
            (Kind::Null, Expected::Null) => true,
            (Kind::Bool, Expected::Bool(expected)) => self.as_bool() == Some(*expected),
            (Kind::String, Expected::String(expected)) => self.as_str().is_some_and(|text| text == *expected),
            (Kind::Number, Expected::Number(number))
                if let Some((ours, theirs)) = Digits(*self).as_i64().zip(number.as_i64()) =>
            {
                ours == theirs
            }
            (Kind::Number, Expected::Number(_))
            | (Kind::Array, Expected::Array(_))
            | (Kind::Object, Expected::Object(_)) => cmp::equal(&self.to_serde(), expected),
            _ => false,
        }
    }

    fn to_value(&self) -> Cow<'a, serde_json::Value> {
        Cow::Owned(self.to_serde())
    }

    #[inline]
    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(self.address()))
    }
}

pub struct Members<'a> {
    object: Value<'a>,
    /// Schemas tend to list keys in the records' order, so a search goes on from the last one found.
    rest: Cell<Children<'a>>,
}

pub struct NamedMembers<'a>(Children<'a>);

impl<'a> Iterator for NamedMembers<'a> {
    type Item = (Cow<'a, str>, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|member| (member.key(), member))
    }
}

impl<'a> Object<'a, Tape> for Members<'a> {
    type Node = Value<'a>;
    type MemberName = Cow<'a, str>;
    type MembersIter = NamedMembers<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.object.len()
    }

    #[inline(always)]
    fn get(&self, key: &Name) -> Option<Value<'a>> {
        for mut members in [self.rest.get(), self.object.children()] {
            while let Some(member) = members.next() {
                if member.has_key(key) {
                    self.rest.set(members);
                    return Some(member);
                }
            }
        }
        None
    }

    #[inline]
    fn members(&self) -> NamedMembers<'a> {
        NamedMembers(self.object.children())
    }
}

impl<'a> Array<'a, Tape> for Value<'a> {
    type Node = Value<'a>;
    type ElementsIter = Children<'a>;

    #[inline]
    fn len(&self) -> usize {
        Value::len(*self)
    }

    #[inline]
    fn elements(&self) -> Children<'a> {
        self.children()
    }

    fn is_unique(&self) -> bool {
        let mut seen = foldhash::HashSet::default();
        Value::len(*self) < 2 || self.children().all(|element| seen.insert(element.canonical(Numbers::ByValue)))
    }
}
