//! `_extra`: the parts of a value that no column and no child table took, as JSON of the value's own shape.

use super::naming::VALUE_COLUMN;
use super::projection::Projection;
use super::tree::{ABSENT, Branch, pick};
use crate::parse::{Kind, Value};

/// What the paths did with a value. Where several apply, the first counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Taken,
    /// Its children make rows, and this row is for the one with this index.
    Rows(u32),
    /// A path went into it, or would have if it were of the right kind.
    Entered,
}

/// Memory for writing one `_extra` after another.
#[derive(Default)]
pub struct Leftovers {
    /// By index on the tape, in order.
    uses: Vec<(u32, Use)>,
}

impl Leftovers {
    /// Appends the leftovers of the row that `slots` hold. Appends nothing if there are none.
    pub fn write(&mut self, projection: &Projection, slots: &[u32], record: Value<'_>, out: &mut Vec<u8>) {
        self.uses.clear();
        for (depth, level) in projection.levels.iter().enumerate() {
            for source in level.sources.iter().filter(|source| slots[source.current_slot] != ABSENT) {
                let current = slots[source.current_slot];
                self.follow(&source.tree, record.on_same_tape(current), record, slots);
                self.uses.extend((depth > 0).then(|| (slots[source.container_slot], Use::Rows(current))));
            }
        }
        self.uses.extend(projection.children.iter().map(|child| (slots[child.slot], Use::Taken)));
        self.uses.sort_unstable();

        let value = record.on_same_tape(slots[projection.levels[0].sources[0].current_slot]);
        if value.kind() == Kind::Object {
            // An empty object has nothing left, whether or not a path went into it.
            let _ = value.is_empty() || self.write_rest(value, out);
            return;
        }
        let start = out.len();
        out.extend_from_slice(format!("{{\"{VALUE_COLUMN}\":").as_bytes());
        if self.write_rest(value, out) { out.push(b'}') } else { out.truncate(start) }
    }

    fn follow(&mut self, branch: &Branch, value: Value<'_>, record: Value<'_>, slots: &[u32]) {
        if branch.slot.is_some_and(|slot| slots[slot] != ABSENT) {
            return self.uses.push((value.index(), Use::Taken));
        }
        self.uses.extend(branch.goes_on().then(|| (value.index(), Use::Entered)));
        for member in value.children_if(Kind::Object) {
            if let Some(inner) = branch.members.get(member) {
                self.follow(inner, member, record, slots);
            }
        }
        for (step, inner) in &branch.picked {
            if let Ok(Some((_, child))) = pick(step, value, record) {
                self.follow(inner, child, record, slots);
            }
        }
    }

    fn use_of(&self, value: Value<'_>) -> Option<Use> {
        let first = self.uses.partition_point(|(index, _)| *index < value.index());
        self.uses.get(first).filter(|(index, _)| *index == value.index()).map(|(_, used)| *used)
    }

    /// Returns whether anything is left of `value`. If not, it appends nothing.
    fn write_rest(&self, value: Value<'_>, out: &mut Vec<u8>) -> bool {
        match (self.use_of(value), value.kind()) {
            (Some(Use::Taken), _) | (Some(_), Kind::Null) => false,
            (Some(Use::Rows(current)), kind) => self.write_children(kind, [value.on_same_tape(current)], out),
            (Some(Use::Entered), kind @ (Kind::Array | Kind::Object)) => {
                self.write_children(kind, value.children(), out)
            }
            _ => {
                value.write_compact(out);
                true
            }
        }
    }

    fn write_children<'a>(&self, kind: Kind, children: impl IntoIterator<Item = Value<'a>>, out: &mut Vec<u8>) -> bool {
        let (start, is_object, mut has_any) = (out.len(), kind == Kind::Object, false);
        for child in children {
            let before = out.len();
            out.push(b',');
            if is_object {
                child.write_key(out);
            }
            if self.write_rest(child, out) {
                has_any = true;
            } else if is_object {
                out.truncate(before);
            } else {
                // It keeps the later elements in their places.
                out.extend_from_slice(b"null");
            }
        }
        if has_any {
            let (opener, closer) = if is_object { (b'{', b'}') } else { (b'[', b']') };
            out[start] = opener;
            out.push(closer);
        } else {
            out.truncate(start);
        }
        has_any
    }
}
