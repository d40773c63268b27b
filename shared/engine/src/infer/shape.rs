//! What the values in one place of many records have in common.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::parse::{Kind, Name, Value};
use crate::types::{ColumnType, Number};

/// Deeper containers are described by their kind alone. It keeps a schema, and a stored shape, readable by any parser.
const DEEPEST: usize = 32;

/// What was seen in a place, as bits of a set. Stored shapes hold the first six.
pub(super) mod seen {
    pub const NULL: u16 = 1;
    pub const BOOLEAN: u16 = 1 << 1;
    pub const NUMBER: u16 = 1 << 2;
    pub const STRING: u16 = 1 << 3;
    pub const ARRAY: u16 = 1 << 4;
    pub const OBJECT: u16 = 1 << 5;
    /// A number with a point or an exponent.
    pub const FRACTION: u16 = 1 << 6;
    pub const NOT_INT64: u16 = 1 << 7;
    pub const NOT_DOUBLE: u16 = 1 << 8;
    pub const NOT_DATE: u16 = 1 << 9;
    pub const NOT_DATE_TIME: u16 = 1 << 10;
}

/// Every kind of value that was seen in one place, and the shapes of what lay inside them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    pub(super) count: u64,
    /// How many of the values were objects.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(super) objects: u64,
    pub(super) seen: u16,
    /// The most decimal places that a number needed.
    #[serde(skip)]
    pub(super) scale: u16,
    /// The members of objects, by the tag that the parser gives their key: a hash of 64 bits.
    #[serde(
        default,
        skip_serializing_if = "IndexMap::is_empty",
        serialize_with = "by_name",
        deserialize_with = "by_tag"
    )]
    pub(super) fields: Fields,
    /// Whether [`Self::settle`] forgot fields here or further in, because a table would have been too wide.
    #[serde(skip)]
    pub(super) lacks_fields: bool,
    /// All members together, in place of `fields`, once the objects are known to be keyed by id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) values: Option<Box<Shape>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) items: Option<Box<Shape>>,
    /// The first file, by key, that had a value here. `None` comes before every file.
    #[serde(skip)]
    pub(super) first_file: Option<Arc<str>>,
}

pub(super) type Fields = IndexMap<u64, (Box<str>, Shape), foldhash::fast::RandomState>;

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn by_name<S: Serializer>(fields: &Fields, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.values().map(|(name, shape)| (name, shape)))
}

fn by_tag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Fields, D::Error> {
    let named = IndexMap::<Box<str>, Shape>::deserialize(deserializer)?;
    Ok(named.into_iter().map(|(name, shape)| (Name::new(&name).tag(), (name, shape))).collect())
}

/// The shape in `slot`, which is made if there is room for one more.
#[inline]
fn occupy<'a>(slot: &'a mut Option<Box<Shape>>, room: &mut usize) -> Option<&'a mut Shape> {
    if slot.is_none() {
        *room = room.checked_sub(1)?;
    }
    Some(slot.get_or_insert_default())
}

impl Shape {
    /// `VALUES` says whether strings and numbers are looked into. Each new place takes one from `room`.
    #[inline(always)]
    pub(super) fn observe<const VALUES: bool>(&mut self, value: Value<'_>, depth: usize, room: &mut usize) {
        let kind = match value.kind() {
            Kind::Null => seen::NULL,
            Kind::Bool => seen::BOOLEAN,
            Kind::Number => seen::NUMBER,
            Kind::String => seen::STRING,
            Kind::Array => seen::ARRAY,
            Kind::Object => seen::OBJECT,
        };
        self.count += 1;
        self.seen |= kind;
        if kind >= seen::ARRAY {
            self.observe_inside::<VALUES>(value, depth + 1, room);
        } else if VALUES && kind == seen::NUMBER {
            self.observe_number(value);
        } else if VALUES && kind == seen::STRING && !self.saw_all(seen::NOT_DATE | seen::NOT_DATE_TIME) {
            self.observe_string(&value.as_str().unwrap_or_default());
        }
    }

    fn observe_inside<const VALUES: bool>(&mut self, container: Value<'_>, depth: usize, room: &mut usize) {
        let is_object = container.kind() == Kind::Object;
        self.objects += u64::from(is_object);
        if depth > DEEPEST || container.is_empty() {
            return;
        }
        if !is_object {
            let Some(items) = occupy(&mut self.items, room) else { return };
            return container.children().for_each(|element| items.observe::<VALUES>(element, depth, room));
        }
        // Members mostly come in the same order each time, which saves looking them up.
        let mut expected = 0;
        for member in container.children() {
            let shape = match self.fields.get_index_mut(expected) {
                Some((&tag, (_, shape))) if tag == member.key_tag() => shape,
                _ => match self.find_or_add(member.key_tag(), || member.key().into(), room) {
                    Some((index, shape)) => {
                        expected = index;
                        shape
                    }
                    None => continue,
                },
            };
            expected += 1;
            shape.observe::<VALUES>(member, depth, room);
        }
    }

    fn observe_number(&mut self, value: Value<'_>) {
        let text = value.as_written();
        // Any 15 digits fit both a double and a 64-bit integer.
        if value.is_written_whole() && text.len() <= 15 {
            return;
        }
        let Ok(number) = Number::parse(text) else {
            self.seen |= seen::FRACTION | seen::NOT_DOUBLE;
            return;
        };
        self.scale = self.scale.max(number.scale().clamp(0, u16::MAX.into()) as u16);
        self.note(seen::FRACTION, || !value.is_written_whole());
        self.note(seen::NOT_INT64, || text.parse::<i64>().is_err());
        self.note(seen::NOT_DOUBLE, || (text.len() > 15 || text.contains(['e', 'E'])) && number.to_f64().is_err());
    }

    /// A time counts only if it is strictly RFC 3339, and a column of its type keeps all its digits.
    fn observe_string(&mut self, text: &str) {
        let is_strict = match text.as_bytes() {
            [.., b'Z'] | [.., b'0'..=b'9', b'+' | b'-', _, _, b':', _, _] => {
                text.get(10..11) == Some("T") && text.get(16..17) == Some(":")
            }
            _ => false,
        };
        self.note(seen::NOT_DATE, || ColumnType::Date.read(text).is_err());
        self.note(seen::NOT_DATE_TIME, || !is_strict || ColumnType::Timestamp.read(text).is_err());
    }

    fn note(&mut self, fact: u16, holds: impl FnOnce() -> bool) {
        if !self.saw_all(fact) && holds() {
            self.seen |= fact;
        }
    }

    pub(super) fn saw_all(&self, facts: u16) -> bool {
        self.seen & facts == facts
    }

    /// The kinds of value that were seen, null aside.
    pub(super) fn kinds(&self) -> u16 {
        self.seen & (seen::BOOLEAN | seen::NUMBER | seen::STRING | seen::ARRAY | seen::OBJECT)
    }

    /// The shape of the member with this key, and its index among the fields.
    fn find_or_add(
        &mut self,
        tag: u64,
        name: impl FnOnce() -> Box<str>,
        room: &mut usize,
    ) -> Option<(usize, &mut Self)> {
        let known = self.fields.get_index_of(&tag);
        if known.is_none() {
            self.merge_fields_if_flooded(room);
        }
        if self.values.is_some() {
            return Some((0, self.values.as_deref_mut()?));
        }
        let index = known.or_else(|| {
            *room = room.checked_sub(1)?;
            Some(self.fields.insert_full(tag, (name(), Self::default())).0)
        })?;
        Some((index, &mut self.fields[index].1))
    }

    /// Takes in everything that `other` has seen.
    pub(super) fn absorb(&mut self, other: &Self, room: &mut usize) {
        if self.count == 0 || other.first_file < self.first_file {
            self.first_file.clone_from(&other.first_file);
        }
        self.count += other.count;
        self.objects += other.objects;
        self.seen |= other.seen;
        self.scale = self.scale.max(other.scale);
        if other.values.is_some() {
            self.merge_fields(room);
        }
        for (slot, inner) in [(&mut self.items, &other.items), (&mut self.values, &other.values)] {
            if let Some(inner) = inner
                && let Some(own) = occupy(slot, room)
            {
                own.absorb(inner, room);
            }
        }
        for (&tag, (name, shape)) in &other.fields {
            if let Some((_, field)) = self.find_or_add(tag, || name.clone(), room) {
                field.absorb(shape, room);
            }
        }
    }

    /// Forgets the members' names, and describes them together from now on.
    pub(super) fn merge_fields(&mut self, room: &mut usize) {
        if self.values.is_some() {
            return;
        }
        let (before, mut values) = (self.places(), Self::default());
        for (_, field) in std::mem::take(&mut self.fields).into_values() {
            values.absorb(&field, &mut { usize::MAX / 2 });
        }
        self.values = Some(Box::new(values));
        // Once fields have been passed over, the lack of room must stay on record.
        if *room > 0 {
            *room += before.saturating_sub(self.places());
        }
    }

    /// How many shapes this one is made of, itself included.
    pub fn places(&self) -> usize {
        let inner = self.fields().map(|(_, field)| field).chain(self.values.as_deref()).chain(self.items.as_deref());
        1 + inner.map(Self::places).sum::<usize>()
    }

    pub(super) fn inner_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        let fields = self.fields.values_mut().map(|(_, field)| field);
        fields.chain(self.values.as_deref_mut()).chain(self.items.as_deref_mut())
    }

    /// How many values were seen here.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The members that objects had here, in order of first appearance. An object that is keyed by id has none.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Self)> {
        self.fields.values().map(|(name, field)| (&**name, field))
    }

    /// The shape of all members together, if the objects are keyed by id.
    pub fn values(&self) -> Option<&Self> {
        self.values.as_deref()
    }

    /// The shape of the elements, if there was an array that had any.
    pub fn items(&self) -> Option<&Self> {
        self.items.as_deref()
    }

    /// Whether a column for each field loses nothing: the value was always an object with named fields, or null.
    pub fn is_spread(&self) -> bool {
        self.kinds() == seen::OBJECT && !self.fields.is_empty()
    }
}
