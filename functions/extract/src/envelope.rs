//! What a response says around its records, under the names that APIs commonly use. It is evidence against a
//! configuration that would stop too early, and material for advice. Pages are only ever followed as configured.

use std::borrow::Cow;

use engine::{Kind, Path, Step, Value};
use pipeline::config::api::Field;
use reqwest::header::HeaderMap;

use crate::link;

// Words for `is_among`.
const SECTIONS: &str = "links meta metadata info page pageinfo pages pagination paging responsemetadata";
const LEADS: &str = "next nexturl nexturi nextlink nextpage nextpageurl nextpageuri nextpagetoken nextcursor nexttoken \
                     nextoffset nextrecordsurl odatanextlink continuationtoken";
const FLAGS: &str = "hasmore hasnext hasnextpage";
const RECORD_COUNTS: &str = "count total totalcount totalitems totalrecords totalresults totalentries totalelements \
                             totalsize odatacount wptotal";
const PAGE_COUNTS: &str = "pages totalpages pagecount lastpage numpages";
/// OData 4, 3 and 2, Google and Salesforce specify that these are left out of a last page.
const OMITTED_BY_STANDARD: [&str; 5] =
    ["@odata.nextLink", "odata.nextLink", "__next", "nextPageToken", "nextRecordsUrl"];

#[derive(Clone)]
pub enum Sign {
    None,
    /// There are more pages. Says where that is written.
    More(String),
    Last,
}

/// Reads a first page that holds `count` records.
pub fn sign(headers: &HeaderMap, root: Value<'_>, records: Option<&Path>, count: usize) -> Sign {
    if link::find(headers, "next").is_some() {
        return Sign::More("its Link header".to_owned());
    }
    let counts_more = |name: &str, text: &str| {
        let number = text.parse::<usize>().unwrap_or(0);
        count > 0 && (is_among(name, RECORD_COUNTS) && number > count || is_among(name, PAGE_COUNTS) && number > 1)
    };
    for (name, value) in headers {
        let (bare, text) = (name.as_str().trim_start_matches("x-"), value.to_str().unwrap_or_default());
        if is_among(bare, LEADS) && !text.is_empty() || counts_more(bare, text) {
            return Sign::More(format!("its header {name}"));
        }
    }

    let mut members = Vec::new();
    gather(root, records.map_or(&[], Path::steps), &mut members);
    let says_more = |(name, value): &&(Cow<'_, str>, Value<'_>)| {
        (is_among(name, LEADS) || is_among(name, FLAGS)) && says_something(*value)
            || value.as_number().is_some_and(|text| counts_more(name, text))
    };
    match members.iter().find(says_more) {
        Some((name, _)) => Sign::More(format!("its {name:?}")),
        None if members.iter().any(|(name, value)| is_among(name, FLAGS) && value.as_bool() == Some(false)) => {
            Sign::Last
        }
        None => Sign::None,
    }
}

/// The members of the objects on the way to the records, and of their sections about paging.
fn gather<'a>(object: Value<'a>, way: &[Step], members: &mut Vec<(Cow<'a, str>, Value<'a>)>) {
    if object.kind() != Kind::Object {
        return;
    }
    for (name, value) in object.members() {
        match way {
            [Step::Name(next), rest @ ..] if next.as_str() == name => gather(value, rest, members),
            _ if value.kind() == Kind::Object && is_among(&name, SECTIONS) => gather(value, &[], members),
            _ => members.push((name, value)),
        }
    }
}

/// Whether this is spelled and placed, beside the records, just as a standard has it that leaves it out of a last page.
pub fn is_omitted_by_standard(next: &Field, records: Option<&Path>) -> bool {
    let (Field::Body(next), Some(records)) = (next, records) else { return false };
    let [parent @ .., Step::Name(name)] = next.steps() else { return false };
    let ([around @ .., _, Step::Each] | [around @ .., _]) = records.steps() else { return false };
    OMITTED_BY_STANDARD.contains(&name.as_str()) && parent == around
}

/// Where the response does have an array. A name with digits or signs may be data, which no message quotes.
pub fn array_in(value: Value<'_>) -> Option<String> {
    let is_word = |name: &str| {
        (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
    };
    match value.kind() {
        Kind::Array => Some("[*]".to_owned()),
        Kind::Object => value
            .members()
            .filter(|(name, _)| is_word(name) && !is_among(name, "error errors warnings links"))
            .find_map(|(name, inner)| Some(format!(".{name}{}", array_in(inner)?))),
        _ => None,
    }
}

pub fn says_something(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Null => false,
        Kind::Bool => value.as_bool() == Some(true),
        Kind::Number => value.as_number() != Some("0"),
        Kind::String => value.as_str().is_some_and(|text| !text.is_empty()),
        Kind::Array => value.elements().next().is_some(),
        Kind::Object => value.members().next().is_some(),
    }
}

/// Whether one of the words is the name, whatever its case and punctuation.
pub fn is_among(name: &str, words: &str) -> bool {
    let letters = name.replace(|letter: char| !letter.is_ascii_alphabetic(), "");
    words.split(' ').any(|word| word.eq_ignore_ascii_case(&letters))
}
