//! The API's own words for an error, made safe to show.
//!
//! Servers quote credentials in their errors, in any encoding. So only what reads as a plain word is let through:
//! keys, URLs, addresses and encoded text have digits, signs or mixed case, and become `…`.

use engine::Document;
use pipeline::secret::{ExposeSecret, SecretString};
use serde_json::Value;

/// The members that hold an error's code or message, the most precise first, without case and punctuation.
const NAMES: &str = "error errors odataerror fault code errorcode errcode message msg errmsg errormessage \
                     errormessages errordescription faultstring detail title reason";
/// A longer body that is not JSON is a page for people, and no reason.
const LONGEST_TEXT: usize = 300;
const MOST_PARTS: usize = 2;
const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 48;
/// A word that shares so many characters in a row with a secret is hidden.
const SHARED_RUN: usize = 8;
const HIDDEN: &str = "…";

type Secrets = [(String, SecretString)];

/// The body of a refusal: JSON, read as leniently as a page is, or a line of plain text.
pub fn parse(body: &[u8]) -> Value {
    match Document::parse(body.to_vec()) {
        Ok(document) => document.root().to_serde(),
        Err(_) if body.len() > LONGEST_TEXT || body.iter().any(|byte| b"<{[".contains(byte)) => Value::Null,
        Err(_) => String::from_utf8_lossy(body).into(),
    }
}

pub fn of(error: &Value, secrets: &Secrets) -> Option<String> {
    let mut texts = Vec::new();
    gather(error, &mut texts);
    let mut parts: Vec<String> = texts.iter().map(|text| plain_words(text, secrets)).collect();
    parts.retain(|part| part.contains(char::is_alphanumeric));
    parts.dedup();
    parts.truncate(MOST_PARTS);
    (!parts.is_empty()).then(|| parts.join(": "))
}

fn gather<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.push(text),
        Value::Array(errors) => errors.iter().take(1).for_each(|first| gather(first, texts)),
        Value::Object(members) => {
            let named = |wanted: &str| members.iter().find(|(name, _)| fold(name) == wanted);
            NAMES.split(' ').filter_map(named).for_each(|(_, member)| gather(member, texts));
        }
        _ => {}
    }
}

fn plain_words(text: &str, secrets: &Secrets) -> String {
    let is_shown = |word: &str| is_plain(word) && !resembles_secret(word, secrets);
    let words = text.split_whitespace().enumerate().take(MOST_WORDS + 1);
    let mut words: Vec<&str> =
        words.map(|(index, word)| if index < MOST_WORDS && is_shown(word) { word } else { HIDDEN }).collect();
    words.dedup_by(|a, b| *a == HIDDEN && *b == HIDDEN);
    // A secret may have been spelled out in pieces that each look harmless.
    let shown = words.join(" ");
    if secrets.iter().any(|(_, secret)| shares_a_run(&shown, secret.expose_secret())) { String::new() } else { shown }
}

/// A word in any usual style, such as `invalid_auth`, `INVALID_SESSION_ID` or `rateLimitExceeded`, or a short number.
fn is_plain(word: &str) -> bool {
    let word = word.trim_matches(['"', '\'', '`', '(', ')', ',', '.', ':', ';', '!', '?']);
    let is_number = word.len() <= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_letters = word.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-'.".contains(&byte));
    let humps = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    is_number || is_letters && word.len() <= LONGEST_WORD && humps.count() <= word.len() / 7
}

/// Whether `text` is a secret or part of one, whatever its case and punctuation. A secret can be plain words too.
pub fn resembles_secret(text: &str, secrets: &Secrets) -> bool {
    let folded = fold(text);
    secrets.iter().map(|(_, secret)| secret.expose_secret()).any(|secret| {
        let whole = fold(secret);
        let is_part = folded.len() >= 4 && whole.contains(&folded) || whole.len() >= 4 && folded.contains(&whole);
        folded == whole || is_part || shares_a_run(text, secret)
    })
}

fn shares_a_run(text: &str, secret: &str) -> bool {
    let (text, secret) = (fold(text), fold(secret));
    text.as_bytes().windows(SHARED_RUN).any(|run| secret.as_bytes().windows(SHARED_RUN).any(|other| other == run))
}

fn fold(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn words_are_shown_and_secrets_in_any_spelling_are_not() {
        let secrets = [(String::new(), "sk/live+42==".into()), (String::new(), "correct horse".into())];
        for (error, expected) in [
            (json!({ "ok": false, "error": "invalid_auth" }), Some("invalid_auth")),
            (json!([{ "errorCode": "INVALID_SESSION_ID", "message": "Expired" }]), Some("INVALID_SESSION_ID: Expired")),
            (json!({ "errors": [{ "reason": "rateLimitExceeded" }] }), Some("rateLimitExceeded")),
            (json!({ "message": "Bad key: sk%252Flive%252B42 c2svbGl2ZSs0Mj09" }), Some("Bad key: …")),
            (json!({ "message": "CORRECT horse is wrong for ann@shop.example" }), Some("… is wrong for …")),
            (json!({ "message": "c o r r e c t h o r s e" }), None),
            (json!({ "data": "a record" }), None),
        ] {
            assert_eq!(super::of(&error, &secrets).as_deref(), expected);
        }
    }
}
