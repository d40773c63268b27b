//! Respells a pattern so that the validator's engine, which limits its steps, reads it as JavaScript does.
//!
//! Schemas are written against JavaScript's lenient grammar (ECMA-262, Annex B), in which `[\w-.]`, `{a}` and `\<`
//! are plain characters. Other engines refuse them, or give them another meaning.

const SYNTAX_CHARACTERS: &str = r"^$\.*+?()[]{}|/";
const ANY_BUT_LINE_END: &str = r"[^\n\r\u2028\u2029]";
/// JavaScript's words are ASCII, as `\w` is for the validator, whose own `\b` knows all alphabets.
const WORD_BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
const NO_WORD_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";

pub fn respell(pattern: &str) -> String {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    let mut follows_set = false;
    while let Some(character) = rest.chars().next() {
        let (text, length) = match (character, in_class) {
            ('\\', _) => escape(rest, in_class),
            ('-', true) if follows_set || starts_with_set(&rest[1..]) => (literal('-', true), 1),
            ('[', false) if rest.starts_with("[]") => (r"[^\s\S]".to_owned(), 2),
            ('[', false) if rest.starts_with("[^]") => (r"[\s\S]".to_owned(), 3),
            ('[', false) | (']', true) => {
                in_class = !in_class;
                (character.to_string(), 1)
            }
            ('.', false) => (ANY_BUT_LINE_END.to_owned(), 1),
            ('{', false) if let Some(length) = quantifier(rest) => (rest[..length].to_owned(), length),
            ('{' | '}' | ']', false) => (literal(character, false), 1),
            _ => (character.to_string(), character.len_utf8()),
        };
        follows_set = starts_with_set(rest);
        out.push_str(&text);
        rest = &rest[length..];
    }
    out
}

/// Whether `text` starts with an escape for many characters, which cannot be the end of a range.
fn starts_with_set(text: &str) -> bool {
    matches!(text.as_bytes(), [b'\\', b'd' | b'D' | b's' | b'S' | b'w' | b'W', ..] | [b'\\', b'p' | b'P', b'{', ..])
}

/// The length of the `{2}`, `{2,}` or `{2,5}` with which `text` starts.
fn quantifier(text: &str) -> Option<usize> {
    let inside = &text[1..text.find('}')?];
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    (!least.is_empty() && least.bytes().chain(most.bytes()).all(|byte| byte.is_ascii_digit()))
        .then_some(inside.len() + 2)
}

fn literal(character: char, in_class: bool) -> String {
    let needs_escape = SYNTAX_CHARACTERS.contains(character) || in_class && character == '-';
    if needs_escape { format!("\\{character}") } else { character.to_string() }
}

/// The new spelling of the escape with which `text` starts, and its length there.
fn escape(text: &str, in_class: bool) -> (String, usize) {
    let kept = |length: usize| (text[..length].to_owned(), length);
    let hex = |at: usize, digits: usize| {
        let digits = text.get(at..at + digits).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let Some(letter) = text[1..].chars().next() else { return kept(1) };
    let after = &text[1 + letter.len_utf8()..];
    match letter {
        'b' if !in_class => (WORD_BOUNDARY.to_owned(), 2),
        'B' if !in_class => (NO_WORD_BOUNDARY.to_owned(), 2),
        'b' | 'd' | 'D' | 's' | 'S' | 'w' | 'W' | 'f' | 'n' | 'r' | 't' | 'v' | '0'..='9' => kept(2),
        'c' if after.starts_with(|c: char| c.is_ascii_alphabetic()) => kept(3),
        'k' if after.starts_with('<') => kept(2),
        'p' | 'P' | 'u' if let Some(end) = after.strip_prefix('{').and_then(|name| name.find('}')) => kept(end + 4),
        'x' if hex(2, 2).is_some() => kept(4),
        'u' if let Some(unit) = hex(2, 4) => {
            let low = hex(8, 4).filter(|_| text[6..].starts_with(r"\u"));
            match char::decode_utf16([unit, low.unwrap_or(0)]).next() {
                Some(Ok(pair)) if pair.len_utf16() == 2 => (pair.to_string(), 12),
                _ => kept(6),
            }
        }
        _ => (literal(letter, in_class), 1 + letter.len_utf8()),
    }
}
