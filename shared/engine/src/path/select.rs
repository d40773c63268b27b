//! Follows a path through a value on the tape.

use std::borrow::Cow;
use std::fmt;

use super::condition::Root;
use super::{Path, Step};
use crate::parse::{Kind, Value};

/// What a path leads to.
#[derive(Clone)]
pub enum Selected<'a> {
    /// The value itself.
    Value(Value<'a>),
    /// With `~`, a member's name.
    Name(Cow<'a, str>),
    /// With `~`, an element's index.
    Index(usize),
}

impl<'a> Selected<'a> {
    /// What `~` gives for `child`, which is at `index` in `container`.
    pub fn key_of(container: Value<'a>, index: usize, child: Value<'a>) -> Self {
        if container.kind() == Kind::Object { Self::Name(child.key()) } else { Self::Index(index) }
    }

    /// Appends it as JSON with no blanks.
    pub fn write_compact(&self, out: &mut Vec<u8>) {
        match self {
            Self::Value(value) => value.write_compact(out),
            Self::Name(name) => out.extend(serde_json::Value::from(&**name).to_string().bytes()),
            Self::Index(index) => out.extend(itoa::Buffer::new().format(*index).bytes()),
        }
    }
}

/// Why a path has no answer that would be safe to give. It prints as words that can follow the path.
#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    /// The next step cannot go into this value, and null in its place would hide what it holds.
    WrongKind(Value<'a>),
    /// This is the second value to pass a filter.
    Several(Value<'a>),
}

impl<'a> Obstacle<'a> {
    /// The value to point at in a report.
    pub fn value(self) -> Value<'a> {
        let (Self::WrongKind(value) | Self::Several(value)) = self;
        value
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongKind(value) => {
                write!(f, "meets {}, which its next step cannot go into", value.kind().with_article())
            }
            Self::Several(_) => f.write_str("has a filter that picks one value, and this is the second to pass it"),
        }
    }
}

impl fmt::Debug for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Path {
    /// What a path without wildcards leads to, if anything. A wildcard and a lone `$~` lead to nothing.
    pub fn select<'a>(&self, root: Value<'a>) -> Result<Option<Selected<'a>>, Obstacle<'a>> {
        Self::select_by(&self.0, root)
    }

    /// As [`Self::select`], for some of a path's steps.
    #[inline]
    pub(crate) fn select_by<'a>(steps: &[Step], value: Value<'a>) -> Result<Option<Selected<'a>>, Obstacle<'a>> {
        one(steps, value, Root { value, key: None })
    }

    /// Every value that the path leads to, in order. Here a filter may pass several, and `~` leads to nothing.
    pub fn all<'a>(&self, root: Value<'a>) -> Vec<Value<'a>> {
        let mut values = Vec::new();
        self.visit(root, |value| {
            values.push(value);
            false
        });
        values
    }

    /// The first of [`Self::all`].
    pub fn first<'a>(&self, root: Value<'a>) -> Option<Value<'a>> {
        let mut first = None;
        self.visit(root, |value| {
            first = Some(value);
            true
        });
        first
    }

    /// The array that `$.data[*]` or `$.data` names.
    pub fn array_of_records<'a>(&self, root: Value<'a>) -> Option<Value<'a>> {
        let steps = self.0.strip_suffix(&[Step::Each]).unwrap_or(&self.0);
        Self(steps.to_vec()).first(root).filter(|value| value.kind() == Kind::Array)
    }

    fn visit<'a>(&self, root: Value<'a>, mut is_enough: impl FnMut(Value<'a>) -> bool) {
        // A comparison that has no single answer ends the search, as the end of the document does.
        let _ = any(&self.0, root, Root { value: root, key: None }, &mut is_enough);
    }
}

/// For a step that cannot go into `value`.
pub(super) fn nothing_inside<T>(value: Value<'_>) -> Result<Option<T>, Obstacle<'_>> {
    if value.is_void() { Ok(None) } else { Err(Obstacle::WrongKind(value)) }
}

#[inline]
pub(super) fn one<'a>(
    steps: &[Step],
    mut value: Value<'a>,
    root: Root<'a>,
) -> Result<Option<Selected<'a>>, Obstacle<'a>> {
    let mut parent = None;
    for step in steps {
        let child = match (step, value.kind()) {
            (Step::Name(name), Kind::Object) => value.get(name).map(|member| (0, member)),
            (Step::Index(index), Kind::Array) => {
                let position = if *index < 0 { index + value.len() as i64 } else { *index };
                value.at(*index).map(|element| (position as usize, element))
            }
            (Step::Name(_) | Step::Index(_), _) => return nothing_inside(value),
            (Step::Filter(condition), _) => condition.pick_under(value, root)?,
            (Step::Key, _) => return Ok(parent.map(|(parent, index)| Selected::key_of(parent, index, value))),
            (Step::Each | Step::Members, _) => None,
        };
        let Some((index, child)) = child else { return Ok(None) };
        (parent, value) = (Some((value, index)), child);
    }
    Ok(Some(Selected::Value(value)))
}

/// Whether the steps lead to any value. A value that exists has a key too.
pub(super) fn exists<'a>(steps: &[Step], value: Value<'a>, root: Root<'a>) -> Result<bool, Obstacle<'a>> {
    any(steps.strip_suffix(&[Step::Key]).unwrap_or(steps), value, root, &mut |_| true)
}

/// Shows `is_enough` each value that the steps lead to, until it returns true. Returns whether it did.
fn any<'a>(
    steps: &[Step],
    value: Value<'a>,
    root: Root<'a>,
    is_enough: &mut impl FnMut(Value<'a>) -> bool,
) -> Result<bool, Obstacle<'a>> {
    let [step, rest @ ..] = steps else { return Ok(is_enough(value)) };
    let children = match step {
        Step::Name(name) => return value.get(name).map_or(Ok(false), |member| any(rest, member, root, is_enough)),
        Step::Index(index) => return value.at(*index).map_or(Ok(false), |element| any(rest, element, root, is_enough)),
        Step::Key => return Ok(false),
        Step::Each => value.children_if(Kind::Array),
        Step::Members => value.children_if(Kind::Object),
        Step::Filter(_) => value.children(),
    };
    for (index, child) in children.enumerate() {
        let passes = match step {
            Step::Filter(condition) => condition.passes(root, value, index, child)?,
            _ => true,
        };
        if passes && any(rest, child, root, is_enough)? {
            return Ok(true);
        }
    }
    Ok(false)
}
