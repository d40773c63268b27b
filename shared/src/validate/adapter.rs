//! Lets `jsonschema` read the tape in place.

use std::borrow::Cow;
use std::cell::Cell;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, JsonNumber, Node, NodeIdentity, Object, cmp};

use crate::parse::scan::{EACH_BYTE, window};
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

/// A number as it was written.
pub struct Digits<'a>(Value<'a>);

impl Digits<'_> {
    #[inline(always)]
    fn as_integer<T: std::str::FromStr + TryFrom<i64>>(&self) -> Option<T> {
        if !self.0.is_written_whole() {
            return None;
        }
        match self.short() {
            Some((digits, _)) => digits.try_into().ok(),
            None => self.0.as_written().parse().ok(),
        }
    }

    /// For a number of up to eight characters with no sign or exponent: its digits, and how many follow the point.
    ///
    /// All at once, because a loop would end at a place that the processor cannot predict.
    #[inline(always)]
    fn short(&self) -> Option<(i64, usize)> {
        let span = self.0.span();
        let unused = 8 * 8_usize.checked_sub(span.len())?;
        let text = u64::from_le_bytes(window(self.0.source(), span.start));
        // Of a number's characters, only the digits have this bit.
        let others = (!text & (0x10 * EACH_BYTE)) << unused;
        let (text, point) = (text << unused, others.trailing_zeros() & !7);
        if others != 0 && (!others.is_power_of_two() || (text >> point) as u8 != b'.') {
            return None;
        }
        let whole_part = if others == 0 { 0 } else { (1 << point << 8) - 1 };
        let digits = ((text & !whole_part) | (text << 8 & whole_part)) & (0x0f * EACH_BYTE);
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let value = (fours & 0xffff) * 10_000 + (fours >> 32);
        Some((value as i64, 7_usize.saturating_sub(point as usize / 8)))
    }
}

/// These and short whole numbers are exact as floats, so a quotient of the two is rounded only once.
const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

impl JsonNumber for Digits<'_> {
    #[inline(always)]
    fn as_u64(&self) -> Option<u64> {
        self.as_integer()
    }

    #[inline(always)]
    fn as_i64(&self) -> Option<i64> {
        self.as_integer()
    }

    /// Only a first opinion: the validator goes back to the digits wherever rounding could matter.
    #[inline(always)]
    fn as_f64(&self) -> Option<f64> {
        match self.short() {
            Some((digits, decimals)) => Some(digits as f64 / POWERS_OF_TEN[decimals]),
            None => self.0.as_written().parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    #[inline]
    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0.as_written())
    }

    fn to_number(&self) -> Cow<'_, serde_json::Number> {
        Cow::Owned(self.0.as_written().parse().expect("the parser checked the number"))
    }

    #[inline]
    fn is_integer(&self) -> bool {
        self.0.is_written_whole() || JsonNumber::is_integer(&*self.to_number())
    }

    #[inline]
    fn is_written_as_integer(&self) -> bool {
        self.0.is_written_whole()
    }
}
