//! What a response says around its records, under the names that APIs commonly use: errors, totals and signs of more.
//!
//! This is only ever evidence against a pull that would end too early. Pages are followed as configured.

use std::borrow::Cow;

use engine::{Kind, Path, Step, Value};
use pipeline::config::api::{Api, Field};
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};

use super::link_header;
use crate::http::{Request, text_of};

// Lists of words for `is_among`.
const SECTIONS: &str = "links meta metadata info page pageinfo pages pagination paging responsemetadata additionaldata";
const NEXT_LINKS: &str = "next nexturl nexturi nextlink nextpage nextpageurl nextpageuri nextpagetoken nextcursor \
                          nexttoken nextoffset nextrecordsurl odatanextlink continuationtoken lastevaluatedkey";
const MORE_FLAGS: &str = "hasmore hasnext hasnextpage more moreresults morerecords hasmoreresults hasmorepages \
                          moreitemsincollection istruncated";
const LAST_FLAGS: &str = "islast islastpage lastpage last done endofstream";
const RECORD_COUNTS: &str = "count total totalcount totalitems totalrecords totalresults totalentries totalelements \
                             totalsize odatacount wptotal numfound";
const PAGE_COUNTS: &str = "pages totalpages pagecount lastpage numpages";
const ERRORS: &str = "error errors errormessages odataerror incompleteresults timedout";
const SUCCESS_FLAGS: &str = "ok success";
/// A lone record may have these among its own fields, so they count only on a page without records.
const ERROR_DETAILS: &str = "errmsg errormessage errorcode errcode fault exception";
const STATUSES: &str = "code status statuscode";
/// Beside a list these may be any note, but in place of one they tell why it is missing.
const NOTES: &str = "message messages msg detail reason";
/// What else a page may hold when it leaves its list out.
const PAGING_FIELDS: &str = "links page pagenumber currentpage number perpage pagesize size limit offset start startat \
                             maxresults cursor cursors after before startcursor endcursor prev previous hasprevious \
                             haspreviouspage self first kind etag object odatacontext odatadeltalink nextsynctoken \
                             resultsizeestimate requestid";
/// OData 4, 3 and 2, Google and Salesforce specify that these are left out of a last page.
const OMITTED_BY_STANDARD: [&str; 5] =
    ["@odata.nextLink", "odata.nextLink", "__next", "nextPageToken", "nextRecordsUrl"];

/// Each `String` says where the sign is, as in `its "has_more"`.
#[derive(Clone, Default)]
pub struct Signs {
    pub more_flag: Option<String>,
    /// A link whose relation is `next`.
    pub next_relation: Option<String>,
    /// A link or cursor under a name such as `next_page`.
    pub next_link: Option<String>,
    /// A flag says that this is the last page.
    pub is_last: bool,
    pub records: Option<Count>,
    pub pages: Option<Count>,
}

/// A number of records or pages that a response announces.
#[derive(Clone, Serialize, Deserialize)]
pub struct Count {
    pub place: String,
    pub number: u64,
}

/// The members of the objects on the way to the records, and of their sections about paging.
pub struct Envelope<'a> {
    api: &'a Api,
    members: Vec<(Cow<'a, str>, Value<'a>)>,
}

impl<'a> Envelope<'a> {
    pub fn new(api: &'a Api, root: Value<'a>) -> Self {
        let mut envelope = Self { api, members: Vec::new() };
        envelope.gather(root, api.records.as_ref().map_or(&[], Path::steps));
        envelope
    }

    fn gather(&mut self, object: Value<'a>, way: &[Step]) {
        if object.kind() != Kind::Object || way.first() == Some(&Step::Members) {
            return;
        }
        for (name, value) in object.members() {
            let is_object = value.kind() == Kind::Object;
            match way {
                [Step::Name(next), rest @ ..] if next.as_str() == name => self.gather(value, rest),
                _ if self.is_ignored(&name) => {}
                _ if is_object && is_among(&name, SECTIONS) => self.gather(value, &[]),
                // Elasticsearch writes a total as `{"value": 3, "relation": "eq"}`.
                _ if is_object && name == "total" => self.members.push((name, value.get("value").unwrap_or(value))),
                _ => self.members.push((name, value)),
            }
        }
    }

    fn is_ignored(&self, name: &str) -> bool {
        self.api.ignore_signs.iter().any(|ignored| ignored.eq_ignore_ascii_case(name))
    }

    /// The name of a member that reports an error.
    pub fn error(&self) -> Option<&str> {
        self.find(|name, value| {
            let text = value.as_str().unwrap_or_default();
            is_among(name, ERRORS) && is_complaint(value)
                || is_among(name, SUCCESS_FLAGS) && value.as_bool() == Some(false)
                || is_among(name, "status") && is_among(&text, "error fail")
        })
    }

    /// The name of a member that shows a page without records to be a failure, and not the end of the list.
    pub fn error_of_empty_page(&self) -> Option<&str> {
        self.find(|name, value| {
            let status = status_text(value);
            // Some APIs say 404 for "no records".
            let is_failure = matches!(status.parse(), Ok(400..=403 | 405..=599)) || is_among(&status, "failed failure");
            is_among(name, ERROR_DETAILS) && is_complaint(value) || is_among(name, STATUSES) && is_failure
        })
    }

    /// Whether a member explains why the page has no list.
    pub fn explains_missing_list(&self) -> bool {
        let may_explain = |name: &str| [ERROR_DETAILS, STATUSES, NOTES].iter().any(|words| is_among(name, words));
        self.find(|name, value| may_explain(name) && is_complaint(value)).is_some()
    }

    pub fn holds_only_paging_fields(&self) -> bool {
        let scheme = self.api.scheme();
        let has_more = self.api.paging.as_ref().and_then(|paging| paging.has_more.as_ref());
        let fields = [scheme.and_then(|s| s.next_field()), scheme.and_then(|s| s.total_pages()), has_more];
        let steps = fields.into_iter().chain([self.api.total.as_ref()]).flat_map(|field| match field {
            Some(Field::Body(path)) => path.steps(),
            _ => &[],
        });
        let configured: Vec<&Step> = steps.collect();
        let lists = [NEXT_LINKS, MORE_FLAGS, LAST_FLAGS, RECORD_COUNTS, PAGE_COUNTS, PAGING_FIELDS, SECTIONS];
        let is_paging_field = |name: &str, value: Value<'_>| {
            let may_be_records = holds_a_list(value) && !is_among(name, "links");
            let is_known = lists.iter().chain(&[ERRORS, SUCCESS_FLAGS]).any(|words| is_among(name, words));
            is_known && !may_be_records || configured.contains(&&Step::Name(name.to_owned()))
        };
        self.find(|name, value| !is_paging_field(name, value)).is_none()
    }

    pub fn signs(&self, request: &Request, headers: &HeaderMap) -> Signs {
        let headers_in_use = || headers.iter().filter(|(name, _)| !self.is_ignored(name.as_str()));
        let in_headers = headers_in_use().map(|(name, value)| {
            let text = value.to_str().unwrap_or_default();
            (format!("its header {name}"), name.as_str().trim_start_matches("x-"), text.to_owned())
        });
        let in_body = self.members.iter().filter_map(|(name, value)| {
            let text = match value.kind() {
                Kind::Bool | Kind::Number | Kind::String => text_of(&value.to_serde()),
                _ => says_something(*value).then(|| "something".to_owned())?,
            };
            Some((format!("its {name:?}"), &**name, text))
        });

        let mut signs = Signs::default();
        for (place, name, text) in in_headers.chain(in_body) {
            match (text.to_ascii_lowercase().parse::<bool>(), text.parse::<u64>()) {
                (Ok(flag), _) if is_among(name, MORE_FLAGS) || is_among(name, LAST_FLAGS) => {
                    if flag == is_among(name, MORE_FLAGS) {
                        signs.more_flag = Some(place);
                    } else {
                        signs.is_last = true;
                    }
                }
                // If false, it may speak of something else than the list, so it is no sign of the last page.
                (Ok(true), _) if is_among(name, "truncated") => signs.more_flag = Some(place),
                (Ok(false), _) | (_, Ok(0)) if is_among(name, NEXT_LINKS) => {}
                _ if is_among(name, NEXT_LINKS) && !text.is_empty() => signs.next_link = Some(place),
                (_, Ok(1)) if is_among(name, MORE_FLAGS) => signs.more_flag = Some(place),
                // Some APIs echo the page size that was asked for as `count`.
                _ if request.url.query_pairs().any(|pair| pair == (name.into(), text.as_str().into())) => {}
                (_, Ok(number)) if is_among(name, RECORD_COUNTS) => raise(&mut signs.records, place, number),
                (_, Ok(number)) if is_among(name, PAGE_COUNTS) => raise(&mut signs.pages, place, number),
                _ => {}
            }
        }
        let in_link_header = !self.is_ignored("link") && link_header::find(headers, "next").is_some();
        let list_of_links = self.find(|name, value| is_among(name, "link links") && has_next_relation(value));
        signs.next_relation =
            in_link_header.then(|| "its Link header".to_owned()).or(list_of_links.map(|name| format!("its {name:?}")));
        signs
    }

    fn find(&self, is_wanted: impl Fn(&str, Value<'a>) -> bool) -> Option<&str> {
        self.members.iter().find(|(name, value)| is_wanted(name, *value)).map(|(name, _)| &**name)
    }
}

fn raise(highest: &mut Option<Count>, place: String, number: u64) {
    if highest.as_ref().is_none_or(|count| count.number < number) {
        *highest = Some(Count { place, number });
    }
}

fn has_next_relation(links: Value<'_>) -> bool {
    let is_next = |link: Value<'_>| {
        let text = |name| link.get(name).and_then(Value::as_str);
        let has_no_target = ["href", "url"].iter().any(|name| link.get(name).is_some_and(|to| !says_something(to)));
        text("rel").or_else(|| text("relation")).is_some_and(|rel| rel.eq_ignore_ascii_case("next")) && !has_no_target
    };
    links.kind() == Kind::Array && links.elements().any(is_next)
}

fn holds_a_list(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Array => !value.is_empty(),
        Kind::Object => value.members().any(|(_, member)| holds_a_list(member)),
        _ => false,
    }
}

/// A status is text or a number, perhaps inside an object as its `code`.
fn status_text(value: Value<'_>) -> Cow<'_, str> {
    let value = value.get("code").unwrap_or(value);
    value.as_str().or(value.as_number().map(Cow::from)).unwrap_or_default()
}

/// Whether a status or message says something other than success.
fn is_complaint(value: Value<'_>) -> bool {
    let text = status_text(value);
    says_something(value) && !matches!(&*text, "0" | "200") && !is_among(&text, "ok success successful none noerror")
}

/// Whether a standard has this very field, beside the records, and leaves it out of a last page.
pub fn is_omitted_by_standard(next: &Field, records: Option<&Path>) -> bool {
    let (Field::Body(next), Some(records)) = (next, records) else { return false };
    let [parent @ .., Step::Name(name)] = next.steps() else { return false };
    let ([around @ .., _, Step::Each] | [around @ .., _]) = records.steps() else { return false };
    OMITTED_BY_STANDARD.contains(&name.as_str()) && parent == around
}

/// False for null, `false`, 0, empty text, and arrays and objects that hold nothing else.
pub fn says_something(value: Value<'_>) -> bool {
    match value.kind() {
        Kind::Null => false,
        Kind::Bool => value.as_bool() == Some(true),
        Kind::Number => value.as_number() != Some("0"),
        Kind::String => value.as_str().is_some_and(|text| !text.is_empty()),
        Kind::Array => !value.is_empty(),
        Kind::Object => value.members().any(|(_, member)| says_something(member)),
    }
}

/// Whether `name` is one of `words`, whatever its case and punctuation.
pub fn is_among(name: &str, words: &str) -> bool {
    let letters = || name.bytes().filter(u8::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase());
    words.split(' ').any(|word| word.bytes().eq(letters()))
}
