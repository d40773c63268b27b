//! One response, read into lines for raw and what it says about the pages after it.

use std::ops::Range;

use engine::{Document, Kind, Path, Report, Value};
use jiff::Timestamp;
use pipeline::config::api::{Api, Field, Scheme};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap};

use crate::digest::Digest;
use crate::envelope::{self, Sign, says_something};
use crate::fault::Fault;
use crate::link;
use crate::mark::Mark;
use crate::request::{Request, text_of};
use crate::transport::Response;

#[derive(Clone)]
pub struct Page {
    /// As redirected.
    pub request: Request,
    pub clock: Timestamp,
    /// HTTP 204: there was no body to say anything.
    pub is_blank: bool,
    pub lines: Vec<u8>,
    pub records: Vec<Record>,
    pub repairs: u64,
    pub next: Next,
    pub has_more: Option<bool>,
    pub total: Option<u64>,
    pub total_pages: Option<u64>,
    /// What the response itself says about further pages, for when the configured paging finds none.
    pub sign: Sign,
}

#[derive(Clone)]
pub struct Record {
    pub line: Range<usize>,
    pub digest: Digest,
    pub mark: Option<Mark>,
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
            is_blank: true,
            lines: Vec::new(),
            records: Vec::new(),
            repairs: 0,
            next: Next::Absent,
            has_more: None,
            total: None,
            total_pages: None,
            sign: Sign::None,
        }
    }

    pub fn read(api: &Api, request: Request, response: Response) -> Result<Self, Fault> {
        let mut page = Self::blank(request, response.clock);
        if response.status != StatusCode::NO_CONTENT {
            page.fill(api, &response.headers, response.body)
                .map_err(|cause| Fault::unproven(&page.request.url, cause))?;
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

    fn fill(&mut self, api: &Api, headers: &HeaderMap, body: Vec<u8>) -> Result<(), String> {
        self.is_blank = false;
        self.lines.reserve(body.len());
        let document = Document::parse(body).map_err(|report| not_json(&report, headers))?;
        let root = document.root();
        self.repairs = document.repairs().total();

        if let Some(path) = api.error.as_ref().filter(|path| path.first(root).is_some_and(says_something)) {
            return Err(format!("the API reports an error at {path}"));
        }
        let records = match &api.records {
            Some(path) => path.array_of_records(root),
            None => Some(root).filter(|root| root.kind() == Kind::Array),
        };
        let records = records.ok_or_else(|| no_array(api.records.as_ref(), root))?;
        for record in records.elements() {
            self.push(record, api.delta.as_ref().map(|delta| &delta.field))?;
        }

        let find = |field: &Field| match field {
            Field::Body(path) => path.first(root).map(Value::to_serde),
            Field::Header(name) => headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into()),
        };
        let scheme = api.paging.as_ref().map(|paging| &paging.scheme);
        let next = match scheme {
            Some(Scheme::NextUrl(from) | Scheme::Cursor { from, .. }) => find(from),
            Some(Scheme::Link(relation)) => link::find(headers, relation).map(Into::into),
            _ => None,
        };
        self.next = match next {
            None => Next::Absent,
            Some(value) if value.is_null() || value == "" || value == false => Next::Null,
            Some(value) => Next::Is(value),
        };
        if let (None | Some(Scheme::Link(_) | Scheme::NextUrl(_) | Scheme::Cursor { .. }), Next::Absent) =
            (scheme, &self.next)
        {
            self.sign = envelope::sign(headers, root, api.records.as_ref(), self.records.len());
        }

        let total_pages = match scheme {
            Some(Scheme::Page { total_pages, .. }) => total_pages.as_ref(),
            _ => None,
        };
        let has_more = api.paging.as_ref().and_then(|paging| paging.has_more.as_ref());
        self.total = parse(api.total.as_ref(), find, "a count")?;
        self.total_pages = parse(total_pages, find, "a count")?;
        self.has_more = parse(has_more, find, "true or false")?;
        Ok(())
    }

    fn push(&mut self, record: Value<'_>, delta_field: Option<&Path>) -> Result<(), String> {
        let start = self.lines.len();
        if record.kind() == Kind::Object {
            record.write_compact(&mut self.lines);
        } else {
            // A line that is an array gives its elements, so this keeps the record whole.
            self.lines.push(b'[');
            record.write_compact(&mut self.lines);
            self.lines.push(b']');
        }
        self.lines.push(b'\n');

        let mut mark = None;
        if let Some(path) = delta_field
            && let Some(value) = path.first(record).filter(|value| value.kind() != Kind::Null)
        {
            let read = match value.as_number() {
                Some(number) => Mark::number(number, false),
                None => value.as_str().and_then(|text| Mark::from_string(&text)),
            };
            let number = self.records.len() + 1;
            let expected = "a timestamp (ISO 8601, RFC 2822) nor a number of up to 29 digits";
            mark = Some(read.ok_or_else(|| format!("in record {number}, {path} is neither {expected}"))?);
        }
        self.records.push(Record { line: start..self.lines.len(), digest: Digest::of(&self.lines[start..]), mark });
        Ok(())
    }
}

fn parse<T: std::str::FromStr>(
    field: Option<&Field>,
    find: impl Fn(&Field) -> Option<serde_json::Value>,
    expected: &str,
) -> Result<Option<T>, String> {
    let Some(field) = field else { return Ok(None) };
    let value = find(field).filter(|value| !value.is_null());
    value
        .map(|value| text_of(&value).to_lowercase().parse().map_err(|_| format!("{field} is not {expected}")))
        .transpose()
}

fn no_array(path: Option<&Path>, root: Value<'_>) -> String {
    let cause = match path {
        Some(path) => format!("the response has no array at {path}"),
        None => "the response is not an array, and no `records` path says where to find one".to_owned(),
    };
    let advice =
        envelope::array_in(root).map(|found| format!(r#". If it is no error page, try `records = "${found}"`"#));
    cause + &advice.unwrap_or_default()
}

/// The report's own message may quote the body, which belongs in no log.
fn not_json(report: &Report, headers: &HeaderMap) -> String {
    let reason = format!("{:?}", report.reason).to_lowercase();
    let place = report.errors.first().and_then(|problem| problem.line.zip(problem.column));
    let place = place.map(|(line, column)| format!(" at line {line}, column {column}")).unwrap_or_default();
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or("none");
    format!("the body is not JSON ({reason}{place}; Content-Type: {kind})")
}
