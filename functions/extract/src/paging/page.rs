//! One response, read into lines for raw and what it says about the pages after it.

use std::ops::Range;

use engine::{Document, Kind, Path, Report, Step, Value};
use jiff::Timestamp;
use pipeline::config::api::{Api, Field, Scheme};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap};

use super::signs::{Envelope, Signs, says_something};
use super::{Source, link_header, list};
use crate::delta::DeltaValue;
use crate::digest::Digest;
use crate::error::PullError;
use crate::http::{Request, Response, text_of};

#[derive(Clone)]
pub struct Page {
    /// As redirected.
    pub request: Request,
    pub clock: Timestamp,
    /// See [`Response::was_repeated`].
    pub was_repeated: bool,
    /// HTTP 204: there was no body to say anything.
    pub is_blank: bool,
    /// The response has a list at `records`, even if an empty one.
    pub has_list: bool,
    pub lines: Vec<u8>,
    pub records: Vec<Record>,
    /// Of the first and last records' ids, by which a page is known again even if the rest of it changes.
    pub ids: Option<Digest>,
    pub repairs: u64,
    pub next: Next,
    pub has_more: Option<bool>,
    pub total: Option<u64>,
    pub total_pages: Option<u64>,
    pub signs: Signs,
}

#[derive(Clone)]
pub struct Record {
    pub line: Range<usize>,
    pub digest: Digest,
    pub delta_value: Option<DeltaValue>,
}

/// The next link or cursor.
#[derive(Clone)]
pub enum Next {
    Absent,
    Null,
    Is(serde_json::Value),
}

impl Page {
    pub fn blank(request: Request, clock: Timestamp) -> Self {
        Self {
            request,
            clock,
            was_repeated: false,
            is_blank: true,
            has_list: false,
            lines: Vec::new(),
            records: Vec::new(),
            ids: None,
            repairs: 0,
            next: Next::Absent,
            has_more: None,
            total: None,
            total_pages: None,
            signs: Signs::default(),
        }
    }

    pub fn read(source: Source<'_>, request: Request, response: Response) -> Result<Self, PullError> {
        let mut page = Self { was_repeated: response.was_repeated, ..Self::blank(request, response.clock) };
        if response.status != StatusCode::NO_CONTENT {
            page.fill(source, &response.headers, response.body).map_err(PullError::Unproven)?;
        }
        Ok(page)
    }

    pub fn first(&self) -> Option<Digest> {
        self.records.first().map(|record| record.digest)
    }

    pub fn last(&self) -> Option<Digest> {
        self.records.last().map(|record| record.digest)
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.lines)
    }

    fn fill(&mut self, source: Source<'_>, headers: &HeaderMap, body: Vec<u8>) -> Result<(), String> {
        let api = source.api;
        self.is_blank = false;
        self.lines.reserve(body.len());
        let document = Document::parse(body).map_err(|report| not_json(&report, headers))?;
        let root = document.root();
        self.repairs = document.repairs().total();

        let reason = |error: Value<'_>| source.client.credentials.reason_in_brackets(&error.to_serde());
        if let Some(path) = &api.error
            && let Some(error) = path.first(root).filter(|error| says_something(*error))
        {
            return Err(format!("the API reports an error at {path}{}", reason(error)));
        }
        let envelope = Envelope::new(api, root);
        let refuse = |name: &str| {
            let advice = "If that is no error to this API, list it in `ignore_signs`";
            Err(format!("the API reports an error in its {name:?}{}. {advice}", reason(root)))
        };
        envelope.error().map_or(Ok(()), refuse)?;
        let items = list::find(api, root, &envelope).map_err(|cause| match cause.split_once(". ") {
            Some((cause, advice)) => format!("{cause}{}. {advice}", reason(root)),
            None => cause + &reason(root),
        })?;
        self.has_list = items.is_some();
        let items = items.unwrap_or_default();
        if items.is_empty() {
            envelope.error_of_empty_page().map_or(Ok(()), refuse)?;
        }
        let id = |item: Option<&list::Item<'_>>| Some(item?.1.get("id").or(item?.1.get("_id"))?.to_serde());
        self.ids = id(items.first()).zip(id(items.last())).map(|ids| Digest::of_json(&ids));
        let parent = api.for_each.as_ref().zip(source.parent);
        let parent = parent.map(|(for_each, values)| (for_each.under.as_str(), serde_json::json!(values).to_string()));
        for (key, record) in &items {
            let key = key.as_ref().map(|key| ("_key", serde_json::json!(key).to_string()));
            self.push(*record, key.iter().chain(&parent), api.delta.as_ref().map(|delta| &delta.field))?;
        }

        // A lone record's own fields, such as an order's `total`, say nothing about pages.
        if !list::is_one_record(api, root) {
            self.signs = envelope.signs(&self.request, headers);
        }
        self.read_paging_fields(api, root, headers)
    }

    fn read_paging_fields(&mut self, api: &Api, root: Value<'_>, headers: &HeaderMap) -> Result<(), String> {
        let find = |field: &Field| match field {
            Field::Body(path) => value_at(path, root),
            Field::Header(name) => Ok(headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into())),
        };
        let next = match api.scheme() {
            Some(Scheme::NextUrl(from) | Scheme::Cursor { from, .. }) => find(from)?,
            Some(Scheme::Link(relation)) => link_header::find(headers, relation).map(Into::into),
            _ => None,
        };
        self.next = match next {
            None => Next::Absent,
            Some(value) if value.is_null() || value == "" || value == false => Next::Null,
            Some(value) => Next::Is(value),
        };
        let has_more = api.paging.as_ref().and_then(|paging| paging.has_more.as_ref());
        self.total = parse(api.total.as_ref(), find, "a count")?;
        self.total_pages = parse(api.scheme().and_then(Scheme::total_pages), find, "a count")?;
        self.has_more = parse(has_more, find, "true or false")?;
        Ok(())
    }

    /// `added` are further members for the record, each a name and its value as JSON.
    fn push<'a>(
        &mut self,
        record: Value<'_>,
        added: impl Iterator<Item = &'a (&'a str, String)>,
        delta_field: Option<&Path>,
    ) -> Result<(), String> {
        let (start, number) = (self.lines.len(), self.records.len() + 1);
        let mut added = added.peekable();
        let (before, after) = match record.kind() {
            Kind::Object => ("", ""),
            _ if added.peek().is_some() => (r#"{"value":"#, "}"),
            // A line that is an array is read as its elements, so this keeps the record whole.
            _ => ("[", "]"),
        };
        self.lines.extend(before.bytes());
        record.write_compact(&mut self.lines);
        self.lines.extend(after.bytes());
        for (name, json) in added {
            if record.get(name).is_some() {
                let advice = if *name == "_key" { "" } else { ": choose another name with `for_each.under`" };
                return Err(format!("record {number} already has a member {name:?}{advice}"));
            }
            self.lines.pop();
            let comma = if self.lines.len() > start + 1 { "," } else { "" };
            self.lines.extend(format!("{comma}{}:{json}}}", serde_json::json!(name)).bytes());
        }
        self.lines.push(b'\n');

        let mut delta_value = None;
        if let Some(path) = delta_field
            && let Some(value) = path.first(record).filter(|value| value.kind() != Kind::Null)
        {
            let read = match value.as_number() {
                Some(number) => DeltaValue::number(number, false),
                None => value.as_str().and_then(|text| DeltaValue::from_string(&text)),
            };
            let expected = "a timestamp (ISO 8601, RFC 2822) nor a number of up to 29 digits";
            delta_value = Some(read.ok_or_else(|| format!("in record {number}, {path} is neither {expected}"))?);
        }
        let digest = Digest::of(&self.lines[start..]);
        self.records.push(Record { line: start..self.lines.len(), digest, delta_value });
        Ok(())
    }
}

/// Null where a filter finds nothing in a list that does exist: the API then says that there is no such link.
fn value_at(path: &Path, root: Value<'_>) -> Result<Option<serde_json::Value>, String> {
    let mut found: Vec<serde_json::Value> = path.all(root).into_iter().map(Value::to_serde).collect();
    found.dedup();
    if found.len() > 1 {
        return Err(format!("the filter in {path} picks several different values"));
    }
    let filter = path.steps().iter().position(|step| matches!(step, Step::Filter(_)));
    let list = filter.and_then(|filter| Path::new(path.steps()[..filter].to_vec()).first(root));
    Ok(found.pop().or(list.map(|_| serde_json::Value::Null)))
}

fn parse<T: std::str::FromStr>(
    field: Option<&Field>,
    find: impl Fn(&Field) -> Result<Option<serde_json::Value>, String>,
    expected: &str,
) -> Result<Option<T>, String> {
    let Some(field) = field else { return Ok(None) };
    let value = find(field)?.filter(|value| !value.is_null());
    value
        .map(|value| text_of(&value).to_lowercase().parse().map_err(|_| format!("{field} is not {expected}")))
        .transpose()
}

/// Leaves out the report's own message, which may quote the body.
fn not_json(report: &Report, headers: &HeaderMap) -> String {
    let reason = format!("{:?}", report.reason).to_lowercase();
    let place = report.errors.first().and_then(|problem| problem.line.zip(problem.column));
    let place = place.map(|(line, column)| format!(" at line {line}, column {column}")).unwrap_or_default();
    let content_type = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let kind = ["html", "xml", "csv", "json", "plain"].into_iter().find(|kind| content_type.contains(kind));
    let kind = kind.map(|kind| format!("; its Content-Type says {kind}")).unwrap_or_default();
    format!("the body is not JSON ({reason}{place}{kind})")
}
