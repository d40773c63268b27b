//! What happens when a key is uploaded again, and the keys under which every upload of one name is kept.

use serde::Deserialize;

use crate::names::REPEAT_MARK;

const MARK: &str = "@upload-";
const DIGITS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReusedKey {
    #[default]
    Replace,
    Add,
}

/// The key of one upload under [`ReusedKey::Add`]. It comes from the content, so that all workers agree on it and
/// equal bytes are added once.
pub fn added_key(key: &str, digest: u128) -> String {
    format!("{}{}", added_prefix(key), &format!("{digest:032x}")[..DIGITS])
}

/// How the keys of all the uploads of one name start.
pub fn added_prefix(key: &str) -> String {
    [uploaded_name(key), MARK].concat()
}

/// The reverse of [`added_key`]. Any other key stays as it is.
pub fn uploaded_name(key: &str) -> &str {
    let split = key.len().checked_sub(DIGITS).and_then(|start| key.split_at_checked(start));
    let added = split.filter(|(_, digits)| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    added.and_then(|(rest, _)| rest.strip_suffix(MARK)).unwrap_or(key)
}

/// The part of a key that patterns are matched against: the name that its sender gave it.
pub fn matched_name(key: &str) -> &str {
    let name = uploaded_name(key);
    name.trim_end_matches(|character: char| character.is_ascii_digit()).strip_suffix(REPEAT_MARK).unwrap_or(name)
}
