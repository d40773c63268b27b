//! Finds the records inside an envelope, such as the page of an API.

use super::shape::{Shape, seen};
use crate::path::{Path, Step};

/// What envelopes call their list, in lower case and without separators.
const LIST_NAMES: [&str; 17] = [
    "data", "items", "results", "result", "records", "value", "values", "rows", "entry", "entries", "edges", "nodes",
    "hits", "features", "list", "docs", "elements",
];
/// Parts of the names of fields that describe a page and not a thing.
const PAGE_WORDS: [&str; 15] = [
    "count",
    "total",
    "next",
    "prev",
    "page",
    "pagination",
    "paging",
    "limit",
    "offset",
    "cursor",
    "more",
    "meta",
    "metadata",
    "links",
    "ok",
];
/// What wraps each record in GraphQL, FHIR and Elasticsearch.
const WRAPPERS: [&str; 3] = ["node", "resource", "_source"];

impl Shape {
    /// Where the real records are, if each of these values is an envelope around them: a path such as `$.data[*]`.
    /// A thing that merely has a list, as an order has lines, is no envelope.
    pub fn enveloped_records(&self) -> Option<Path> {
        if self.is_keyed() {
            return Some(Path::new(vec![Step::Members]));
        }
        let (name, inner) = self.usual_fields().max_by_key(|(_, field)| field.weight())?;
        let others = || self.fields().map(|(other, _)| other).filter(|other| *other != name);
        let mut steps = vec![Step::Name(name.to_owned())];
        let list = match inner.items() {
            Some(items) if inner.kinds() == seen::ARRAY && items.is_spread() => {
                let wrapper = items.usual_fields().find(|(name, field)| WRAPPERS.contains(name) && field.is_spread());
                steps.push(Step::Each);
                steps.extend(wrapper.map(|(name, _)| Step::Name(name.to_owned())));
                items
            }
            _ => {
                steps.extend_from_slice(inner.enveloped_records()?.steps());
                inner
            }
        };
        let has_id = others().any(|other| words(other).last().is_some_and(|word| word == "id"));
        let is_most = |tenths: u64| 10 * inner.weight() >= tenths * self.weight();
        let is_envelope = others().all(|other| words(other).iter().any(|word| PAGE_WORDS.contains(&word.as_str())))
            || LIST_NAMES.contains(&words(name).concat().as_str()) && (!has_id || name != "items" && is_most(8))
            || !has_id && is_most(9) && list.count >= 10 * self.count;
        is_envelope.then(|| Path::new(steps))
    }

    /// The fields that every value had.
    fn usual_fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.fields().filter(|(_, field)| field.count == self.count)
    }

    /// How many values lay here or further in. A container counts for more, so that a short list outweighs its tags.
    fn weight(&self) -> u64 {
        let inner = self.fields().map(|(_, field)| field).chain(self.values()).chain(self.items());
        self.count + self.objects + inner.map(Self::weight).sum::<u64>()
    }
}

/// The words of `nextPage` or `next_page`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// The children of the container that makes a document too large to be one record, judged by the document's start:
/// of the containers that are still open where `start` ends, the one with the most children. It serves only for
/// advice, so the text is skimmed and not checked.
pub(crate) fn largest_container(start: &[u8]) -> Option<Path> {
    // For each open container: the step to its current child, and how many came before that.
    let mut open: Vec<(Step, u64)> = Vec::new();
    let (mut at, mut last_string) = (0, &start[..0]);
    while let Some(&byte) = start.get(at) {
        let from = at;
        at += 1;
        match (byte, open.last_mut()) {
            (b'"', _) => {
                while start.get(at).is_some_and(|&byte| byte != b'"') {
                    at += 1 + usize::from(start[at] == b'\\');
                }
                at += 1;
                last_string = start.get(from..at).unwrap_or_default();
            }
            (b':', Some((step, _))) => *step = Step::Name(serde_json::from_slice(last_string).ok()?),
            (b',', Some((_, children))) => *children += 1,
            (b'{' | b'[', _) => open.push((Step::Each, 0)),
            (b'}' | b']', _) => {
                open.pop();
                // A first document that ends this soon is not the large one.
                open.last()?;
            }
            _ => {}
        }
    }
    let (depth, (step, _)) =
        open.iter().enumerate().filter(|(_, (_, children))| *children > 0).max_by_key(|(_, it)| it.1)?;
    let wildcard = if *step == Step::Each { Step::Each } else { Step::Members };
    // A top-level array's elements are the records already.
    let is_news = depth > 0 || wildcard == Step::Members;
    is_news.then(|| Path::new(open[..depth].iter().map(|(step, _)| step.clone()).chain([wildcard]).collect()))
}
