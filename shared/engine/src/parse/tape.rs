//! The tape, and the view of one value on it.

use std::borrow::Cow;
use std::ops::Range;

use super::escape::unescape;
use super::key::{Name, tag_of};

/// The kinds of JSON value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool,
    /// A number, kept as its digits.
    Number,
    /// Text.
    String,
    /// A list of elements.
    Array,
    /// Members by name, in their order.
    Object,
}

impl Kind {
    pub(crate) fn with_article(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Array => "an array",
            Self::Object => "an object",
        }
    }
}

/// A string's span holds a backslash.
pub(super) const ESCAPED: u8 = 1;
/// The span cannot be copied as it is: a string's is not valid between double quotes, any other is not compact JSON.
pub(super) const LOOSE: u8 = 2;
pub(super) const TRUE: u8 = 4;
/// A number has neither fraction nor exponent.
pub(super) const WHOLE: u8 = 8;

/// The key of an object's member, without its quotes. Two words, so that it travels in registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Key {
    pub tag: u64,
    /// From the lowest bit: 32 for its start, two for [`ESCAPED`] and [`LOOSE`], and 30 for its length.
    place: u64,
}

impl Key {
    /// `None` if it is too long.
    #[inline(always)]
    pub fn new(tag: u64, span: Range<usize>, flags: u8) -> Option<Self> {
        let place = (span.len() as u64).checked_mul(1 << 34)? | u64::from(flags) << 32 | span.start as u64;
        Some(Self { tag, place })
    }

    /// Elements have no key, but their array's tag tells what kind of object to expect.
    #[inline(always)]
    pub fn of_element(array: Self) -> Self {
        Self { tag: array.tag, place: 0 }
    }

    #[inline(always)]
    pub fn moved_by(self, distance: usize) -> Self {
        Self { place: self.place.wrapping_add(distance as u64), ..self }
    }

    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        let start = self.place as u32 as usize;
        start..start + (self.place >> 34) as usize
    }

    #[inline(always)]
    pub fn flags(self) -> u8 {
        (self.place >> 32) as u8 & (ESCAPED | LOOSE)
    }
}

/// One value and its key. A container is followed by its descendants.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub(super) key: Key,
    /// For a string, the span leaves out the quotes.
    pub(super) start: u32,
    pub(super) end: u32,
    /// Nodes in this value, itself included.
    pub(super) size: u32,
    /// Children, or `u16::MAX` when they have to be counted.
    pub(super) count: u16,
    pub(super) kind: Kind,
    pub(super) flags: u8,
}

impl Node {
    #[inline(always)]
    pub(super) const fn new(key: Key, kind: Kind, flags: u8, start: usize, end: usize) -> Self {
        Self { key, start: start as u32, end: end as u32, size: 1, count: 0, kind, flags }
    }

    /// The node as it is once its text has moved on by `distance`, which wraps round for a move back.
    #[inline]
    pub(super) fn moved_by(self, distance: usize) -> Self {
        // An element has no key to move.
        let key = if self.key.place == 0 { self.key } else { self.key.moved_by(distance) };
        let [start, end] = [self.start, self.end].map(|offset| offset.wrapping_add(distance as u32));
        Self { key, start, end, ..self }
    }
}

/// Nodes, and the text that their spans refer to.
#[derive(Default)]
pub struct Tape<'a> {
    pub(super) text: Cow<'a, str>,
    pub(super) nodes: Vec<Node>,
    /// For a copy: what to add to an offset in it, with wrapping, to get the offset in the original text.
    pub(super) origin: usize,
}

impl Tape<'_> {
    #[inline(always)]
    pub(super) fn value(&self, index: usize) -> Value<'_> {
        Value { tape: self, node: &self.nodes[index] }
    }

    /// Shows `f` a string that was never parsed, for reading only: its text is neither escaped nor padded.
    pub(crate) fn with_text<T>(text: &str, memory: &mut Vec<Node>, f: impl FnOnce(Value<'_>) -> T) -> T {
        memory.clear();
        memory.push(Node::new(Key::default(), Kind::String, LOOSE, 0, text.len()));
        let tape = Tape { text: text.into(), nodes: std::mem::take(memory), origin: 0 };
        let result = f(tape.value(0));
        *memory = tape.nodes;
        result
    }
}

/// A parsed value: a view of the text that it was read from. Two pointers, so that it travels in registers.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape<'a>,
    node: &'a Node,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub(super) fn node(self) -> &'a Node {
        self.node
    }

    /// The value's place on its tape, from which [`Self::on_same_tape`] finds it again.
    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        ((self.address() - self.tape.nodes.as_ptr().addr()) / size_of::<Node>()) as u32
    }

    #[inline(always)]
    pub(crate) fn on_same_tape(self, index: u32) -> Self {
        self.tape.value(index as usize)
    }

    /// As [`Self::on_same_tape`], with a null for an index past the tape's end.
    #[inline(always)]
    pub(crate) fn on_same_tape_or_null(self, index: u32) -> Self {
        const NULL: Node = Node::new(Key { tag: 0, place: 0 }, Kind::Null, 0, 0, 0);
        Self { node: self.tape.nodes.get(index as usize).unwrap_or(&NULL), ..self }
    }

    /// How many values this one is made of, itself included.
    pub(crate) fn value_count(self) -> usize {
        self.node.size as usize
    }

    /// The value's own node and those of its descendants.
    #[inline(always)]
    pub(super) fn nodes(self) -> &'a [Node] {
        let index = self.index() as usize;
        &self.tape.nodes[index..index + self.node.size as usize]
    }

    /// Which kind of value this is.
    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.node().kind
    }

    /// The padded text that spans refer to.
    #[inline(always)]
    pub(crate) fn source(self) -> &'a [u8] {
        self.tape.text.as_bytes()
    }

    #[inline(always)]
    pub(crate) fn span(self) -> Range<usize> {
        self.node().start as usize..self.node().end as usize
    }

    #[inline(always)]
    pub(crate) fn as_written(self) -> &'a str {
        &self.tape.text[self.span()]
    }

    /// Where the value begins in the text, a string's quote included.
    pub(crate) fn offset(self) -> usize {
        let start = self.span().start;
        let is_quoted = self.kind() == Kind::String;
        let start = if is_quoted { self.tape.text.floor_char_boundary(start.saturating_sub(1)) } else { start };
        start.wrapping_add(self.tape.origin)
    }

    /// Whether the span is the value's text (for a string, one with no quote or line break) or its compact JSON.
    #[inline(always)]
    pub(crate) fn is_plain(self) -> bool {
        self.node().flags & (ESCAPED | LOOSE) == 0
    }

    /// Tells this value from every other on its tape.
    pub(crate) fn address(self) -> usize {
        std::ptr::from_ref(self.node).addr()
    }

    /// A string's text, with its escapes decoded.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        (self.kind() == Kind::String).then(|| text_of(self.as_written(), self.node().flags))
    }

    /// The number, spelled as it was written.
    #[inline]
    pub fn as_number(self) -> Option<&'a str> {
        (self.kind() == Kind::Number).then(|| self.as_written())
    }

    /// Whether this is a number with neither fraction nor exponent.
    #[inline(always)]
    pub(crate) fn is_written_whole(self) -> bool {
        self.node.flags & WHOLE != 0
    }

    /// The boolean, if this is one.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Bool).then(|| self.node().flags & TRUE != 0)
    }

    /// How many members or elements there are; 0 for a scalar.
    #[inline]
    pub fn len(self) -> usize {
        match self.node().count {
            u16::MAX => self.children().count(),
            count => count.into(),
        }
    }

    /// Whether there are no members or elements, which is true of a scalar.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.node().count == 0
    }

    /// Whether this is null, `false`, `""`, `[]` or `{}`: the ways in which feeds say that there is nothing here.
    #[inline]
    pub fn is_void(self) -> bool {
        match self.kind() {
            Kind::Null => true,
            Kind::Bool => self.as_bool() == Some(false),
            Kind::Number => false,
            Kind::String => self.span().is_empty(),
            Kind::Array | Kind::Object => self.is_empty(),
        }
    }

    /// An array's elements; none for any other value.
    #[inline]
    pub fn elements(self) -> impl Iterator<Item = Value<'a>> {
        self.children_if(Kind::Array)
    }

    /// An object's members in their order; none for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Value<'a>)> {
        self.children_if(Kind::Object).map(|member| (member.key(), member))
    }

    /// An object's member by its name.
    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let tag = tag_of(name);
        self.children_if(Kind::Object).find(|member| member.key_tag() == tag && member.key_is(name))
    }

    /// An array's element; a negative index counts from the end.
    #[inline]
    pub fn at(self, index: i64) -> Option<Value<'a>> {
        let index = if index < 0 { index + self.len() as i64 } else { index };
        self.elements().nth(index.try_into().ok()?)
    }

    #[inline(always)]
    pub(crate) fn children(self) -> Children<'a> {
        Children { tape: self.tape, rest: &self.nodes()[1..] }
    }

    #[inline(always)]
    pub(crate) fn children_if(self, kind: Kind) -> Children<'a> {
        if self.kind() == kind { self.children() } else { Children { tape: self.tape, rest: &[] } }
    }

    /// The key under which this value is a member.
    #[inline(always)]
    pub(crate) fn key(self) -> Cow<'a, str> {
        text_of(&self.tape.text[self.node.key.span()], self.node.key.flags())
    }

    #[inline(always)]
    pub(crate) fn key_tag(self) -> u64 {
        self.node.key.tag
    }

    #[inline(always)]
    pub(crate) fn has_key(self, name: &Name) -> bool {
        self.key_tag() == name.tag() && (name.tag_is_exact() || self.key_is(name.as_str()))
    }

    #[inline(always)]
    fn key_is(self, name: &str) -> bool {
        let key = self.node.key;
        if key.flags() & ESCAPED == 0 {
            are_equal(&self.source()[key.span()], name.as_bytes())
        } else {
            self.escaped_key_is(name)
        }
    }

    #[cold]
    fn escaped_key_is(self, name: &str) -> bool {
        self.key() == name
    }
}

/// Most keys that are longer than their tag fit into two words, and comparing those needs no call.
#[inline(always)]
fn are_equal(one: &[u8], other: &[u8]) -> bool {
    match one.len() {
        length if length != other.len() => false,
        8..=16 => one.first_chunk::<8>() == other.first_chunk() && one.last_chunk::<8>() == other.last_chunk(),
        _ => one == other,
    }
}

#[inline(always)]
pub(super) fn text_of(span: &str, flags: u8) -> Cow<'_, str> {
    if flags & ESCAPED == 0 { Cow::Borrowed(span) } else { Cow::Owned(unescape(span)) }
}

/// The members or elements of a container.
#[derive(Clone, Copy)]
pub struct Children<'a> {
    tape: &'a Tape<'a>,
    rest: &'a [Node],
}

impl<'a> Iterator for Children<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        let node = self.rest.first()?;
        self.rest = &self.rest[node.size as usize..];
        Some(Value { tape: self.tape, node })
    }
}
