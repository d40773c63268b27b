//! Text around a file's JSON that has only one reading: an assignment, a JSONP call, a guard line or a Markdown fence.
//! Also the control characters that some writers put between documents or after them.

use super::parser::{Parsed, Parser};
use crate::stats::Repair;

/// What sites put before JSON so that a browser cannot run it as a script.
const GUARDS: [&str; 6] = [")]}',", ")]}'", "while(1);", "while (1);", "for(;;);", "for (;;);"];
const DECLARATIONS: [&str; 5] = ["export const ", "export let ", "const ", "let ", "var "];
/// Python prints these like a JSONP call, but their argument is not their value.
const PYTHON_CALLS: [&str; 9] =
    ["OrderedDict", "dict", "dict_items", "defaultdict", "Counter", "set", "frozenset", "deque", "array"];

/// The wrapper that a reader is inside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wrapper {
    #[default]
    None,
    Guard,
    Fence,
    Assignment,
    Call,
    /// A call's parenthesis has been read, and a semicolon may follow.
    Called,
    /// The wrapper has ended, or a Ctrl-Z has ended the file. No document may follow.
    Ended,
}

impl Wrapper {
    /// Whether this wrapper holds a single document.
    pub fn holds_one(self) -> bool {
        !matches!(self, Self::None | Self::Guard | Self::Fence)
    }

    /// Whether a document may start here. `is_first` says that the file has had none.
    #[inline(always)]
    pub fn allows_document(self, is_first: bool) -> bool {
        !self.holds_one() || is_first && matches!(self, Self::Assignment | Self::Call)
    }

    /// What must still come before the file can end.
    pub fn missing_end(self) -> Option<&'static str> {
        match self {
            Self::Fence => Some("before the ``` that closes its Markdown fence"),
            Self::Call => Some("before the ) that closes its call"),
            _ => None,
        }
    }
}

impl<'a> Parser<'a> {
    /// The start of the line's text from `pos` on. It is the same wherever the file is cut into chunks.
    pub(crate) fn rest_of_line(&mut self, pos: usize) -> Parsed<&'a str> {
        let text = &self.text[pos..self.text.floor_char_boundary(self.end.min(pos + self.line_reach))];
        match text.split_once('\n') {
            Some((line, _)) => Ok(line),
            None if self.is_partial && self.end < pos + self.line_reach => Err(self.ran_out(pos, "in this line")),
            None => Ok(text),
        }
    }

    /// Passes the part of a wrapper that stands at `pos`, outside any document. Returns its end, if one is there.
    #[cold]
    pub(crate) fn skip_wrapper(&mut self, pos: usize, wrapper: &mut Wrapper, is_first: bool) -> Parsed<Option<usize>> {
        let (repair, length, next) = match (self.bytes[pos], *wrapper) {
            (b'{' | b'[', _) => return Ok(None),
            (0x1e, _) => (Some(Repair::RecordSeparator), 1, *wrapper),
            (0x1a, _) if wrapper.missing_end().is_none() => (Some(Repair::CtrlZ), 1, Wrapper::Ended),
            (b')', Wrapper::Call) if !is_first => (None, 1, Wrapper::Called),
            (b';', Wrapper::Assignment | Wrapper::Called) if !is_first => (None, 1, Wrapper::Ended),
            (b'`' | b'~', Wrapper::Fence) if let Some(length) = fence(self.rest_of_line(pos)?) => {
                (None, length, Wrapper::Ended)
            }
            (_, Wrapper::None) if is_first && let Some((length, opened)) = opening(self.rest_of_line(pos)?) => {
                (Some(Repair::Wrapper), length, opened)
            }
            _ => return Ok(None),
        };
        repair.into_iter().for_each(|repair| self.repair(repair, pos));
        *wrapper = next;
        Ok(Some(pos + length))
    }
}

/// The length of the wrapper's start with which `line` begins, and its kind.
fn opening(line: &str) -> Option<(usize, Wrapper)> {
    if let Some(guard) = GUARDS.iter().find(|guard| line.starts_with(*guard)) {
        return Some((guard.len(), Wrapper::Guard));
    } else if let Some(length) = fence(line) {
        return Some((length, Wrapper::Fence));
    }
    let (rest, wrapper) = match line.strip_prefix("export default") {
        Some(rest) => (rest, Wrapper::Assignment),
        None => {
            let target = DECLARATIONS.iter().find_map(|word| line.strip_prefix(word)).unwrap_or(line);
            let (name, rest) = javascript_name(target.trim_start())?;
            match rest.trim_start().split_at_checked(1)? {
                ("=", rest) => (rest, Wrapper::Assignment),
                ("(", rest) if !PYTHON_CALLS.contains(&name.rsplit('.').next()?) => (rest, Wrapper::Call),
                _ => return None,
            }
        }
    };
    let leads_to_json = rest.trim_start().chars().next().is_none_or(|next| matches!(next, '{' | '['));
    leads_to_json.then_some((line.len() - rest.len(), wrapper))
}

/// Splits off a name such as `window.data.part0` or `pages["a"]`.
fn javascript_name(text: &str) -> Option<(&str, &str)> {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$' | '.');
    let mut rest = text.strip_prefix(|c: char| is_in_word(c) && !c.is_numeric() && c != '.')?;
    loop {
        rest = rest.trim_start_matches(is_in_word);
        match rest.strip_prefix('[') {
            Some(subscript) => rest = subscript.split_once(']')?.1,
            None => return Some(text.split_at(text.len() - rest.len())),
        }
    }
}

/// The length of `line`, if it is a Markdown fence with at most a language's name after it.
fn fence(line: &str) -> Option<usize> {
    let language = line.strip_prefix("```").or(line.strip_prefix("~~~"))?.trim_start_matches(['`', '~']).trim();
    language.chars().all(|c| c.is_ascii_alphanumeric() || c == '-').then_some(line.len())
}
