//! Builds a tape from parts of other tapes and from new values, so that a record can be changed without parsing it again.

use super::scan::PADDING;
use super::tape::{ESCAPED, Key, Kind, LOOSE, Node, TRUE, Tape, Value, WHOLE};

/// Values are added in document order. `member` is the value whose key the new one takes, or `None` in an array.
#[derive(Default)]
pub struct TapeBuilder {
    tape: Tape<'static>,
}

impl TapeBuilder {
    pub fn clear(&mut self) {
        self.tape.nodes.clear();
        self.tape.text.to_mut().clear();
    }

    /// The index that the next value will have.
    pub fn next_index(&self) -> u32 {
        self.tape.nodes.len() as u32
    }

    /// Adds `value` with all that is inside it.
    pub fn copy(&mut self, member: Option<Value<'_>>, value: Value<'_>) {
        let key = self.key(member);
        let distance = self.append(value.as_written()).wrapping_sub(value.span().start);
        let first = self.tape.nodes.len();
        self.tape.nodes.extend(value.nodes().iter().map(|node| Node {
            // An element has no key, which its empty span at 0 stands for.
            key: if node.key.span().start == 0 { node.key } else { node.key.moved_by(distance) },
            start: node.start.wrapping_add(distance as u32),
            end: node.end.wrapping_add(distance as u32),
            ..*node
        }));
        self.tape.nodes[first].key = key;
    }

    /// Adds a scalar. `text` is a string's characters, or else the value's JSON.
    pub fn scalar(&mut self, member: Option<Value<'_>>, kind: Kind, text: &str) {
        let key = self.key(member);
        let needs_escapes = kind == Kind::String && text.bytes().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'));
        let (start, flags) = if needs_escapes {
            let json = serde_json::Value::from(text).to_string();
            (self.append(&json[1..json.len() - 1]), ESCAPED)
        } else {
            (self.append(text), if kind == Kind::Bool && text == "true" { TRUE } else { 0 })
        };
        self.tape.nodes.push(Node::new(key, kind, flags, start, self.tape.text.len()));
    }

    /// Starts an array or object, and returns the index to give to [`Self::close`].
    pub fn open(&mut self, member: Option<Value<'_>>, kind: Kind) -> u32 {
        let (key, index) = (self.key(member), self.next_index());
        self.tape.nodes.push(Node::new(key, kind, LOOSE, 0, 0));
        index
    }

    pub fn close(&mut self, index: u32, children: usize) {
        let size = self.next_index() - index;
        let node = &mut self.tape.nodes[index as usize];
        (node.size, node.count) = (size, children.try_into().unwrap_or(u16::MAX));
    }

    /// Makes [`Value::is_one_cell`] true of the container at `index`.
    pub fn keep_in_one_cell(&mut self, index: u32) {
        self.tape.nodes[index as usize].flags |= WHOLE;
    }

    /// Ends the text with the padding that scans rely on. Nothing may be added afterwards.
    pub fn finish(&mut self) {
        self.tape.text.to_mut().extend(['\0'; PADDING]);
    }

    /// The first value that was added, once the tape is finished.
    pub fn root(&self) -> Value<'_> {
        self.tape.value(0)
    }

    fn key(&mut self, member: Option<Value<'_>>) -> Key {
        let Some(member) = member else { return Key::default() };
        let (key, span) = (member.node().key, member.node().key.span());
        let start = self.append(str::from_utf8(&member.source()[span.clone()]).expect("a key is text"));
        Key::new(key.tag, start..start + span.len(), key.flags()).expect("it fitted on its own tape")
    }

    /// Returns where the text starts.
    fn append(&mut self, text: &str) -> usize {
        let buffer = self.tape.text.to_mut();
        buffer.push_str(text);
        buffer.len() - text.len()
    }
}

impl Value<'_> {
    /// Appends the key under which this value is a member, as JSON, and a colon.
    pub(crate) fn write_key(self, out: &mut Vec<u8>) {
        self.node().key.write::<1>(self.source(), out);
    }

    /// Whether this is a container that automatic columns must not take apart.
    #[inline(always)]
    pub(crate) fn is_one_cell(self) -> bool {
        self.node().flags & WHOLE != 0
    }
}
