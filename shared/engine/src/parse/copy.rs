//! Values on tapes of their own: copies that outlive the text they were read from, and arrays made into objects.

use super::document::Document;
use super::scan::PADDING;
use super::tape::{Key, Kind, LOOSE, Node, Tape, Value, WHOLE};

impl Tape<'static> {
    /// Replaces the tape with `value`, whose text then follows `prefix`.
    fn copy(&mut self, prefix: &str, value: Value<'_>) {
        let distance = prefix.len().wrapping_sub(value.span().start);
        let text = self.text.to_mut();
        text.clear();
        text.extend([prefix, value.as_written()]);
        text.extend(['\0'; PADDING]);
        self.nodes.clear();
        self.nodes.extend(value.nodes().iter().map(|node| node.moved_by(distance)));
        self.nodes[0].key = Key::default();
    }
}

impl Document {
    pub(crate) fn copy_of(value: Value<'_>) -> Self {
        let mut tape = Tape::default();
        tape.copy("", value);
        Self::of_tape(tape)
    }

    pub(crate) fn of_index(index: u64) -> Self {
        let mut text = String::with_capacity(20 + PADDING) + itoa::Buffer::new().format(index);
        let nodes = vec![Node::new(Key::default(), Kind::Number, WHOLE, 0, text.len())];
        text.extend(['\0'; PADDING]);
        Self::of_tape(Tape { text: text.into(), nodes, origin: 0 })
    }
}

/// An array seen as an object. Its memory serves one record after another.
#[derive(Default)]
pub struct NamedArray(Tape<'static>);

impl NamedArray {
    /// Gives the elements of `array` the keys of the object `names`, which has as many. Each value still reports its
    /// offset in the text that `array` was read from.
    pub fn fill(&mut self, names: &Document, array: Value<'_>) -> Value<'_> {
        let (names, tape) = (names.root(), &mut self.0);
        tape.copy(names.as_written(), array);
        tape.origin = array.span().start.wrapping_sub(names.span().len());
        (tape.nodes[0].kind, tape.nodes[0].flags) = (Kind::Object, LOOSE);
        let mut element = 1;
        for name in names.children() {
            tape.nodes[element].key = name.node().key;
            element += tape.nodes[element].size as usize;
        }
        tape.value(0)
    }
}
