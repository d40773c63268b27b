//! Follows one list from page to page, and notices a loop. It can be saved between any two pages.

mod ending;
mod link_header;
mod list;
mod page;
mod shift;
mod signs;
mod total;

use std::collections::HashSet;

use pipeline::config::api::{Api, Paging, Scheme};
use serde::{Deserialize, Serialize};

pub use ending::never_seen;
use page::Next;
pub use page::Page;
use shift::{Recent, drop_leading_known, has_known};
use signs::{Count, is_among};
use total::Totals;

use crate::digest::Digest;
use crate::error::PullError;
use crate::http::{Client, ParentValues, Request, text_of};

/// Filtered scans do send empty pages on their way, but an API that sends only those would never end.
const MAX_IDLE_PAGES: u64 = 1000;
/// So many shifts in a row with no headway mean that the list will not hold still.
const MAX_STALLS: u64 = 10;
/// A link with a number under one of these names is a position in a list, just like an offset.
const POSITION_NAMES: &str = "page pagenumber pageno offset pageoffset skip start startat";

const SHIFTED: &str = "records moved between pages by more than can be made up for. If they merely look different at \
                       each request, set `recheck = false` in `paging`";
const EXPIRED: &str = "the saved cursor seems to have expired";
const SCROLLED: &str = "a response was lost, and a scroll cursor cannot ask for that page again";
const NO_WAY_ON: &str = "the API says that it has more, but not where";
const SEEN_BEFORE: &str = "this page was seen before: the API loops, or does not take the paging parameter";

/// Where a list comes from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub api: &'a Api,
    pub client: &'a Client,
    pub parent: Option<&'a ParentValues>,
}

#[derive(Serialize, Deserialize)]
pub struct Pager {
    /// The first request, without its paging parameter.
    base: Request,
    /// None at the end.
    next: Option<Request>,
    /// The offset or page number in `next`.
    number: Option<u64>,
    /// The record with which `next` should start, since it asks for one record again.
    anchor: Option<Digest>,
    previous: Option<Visit>,
    recent: Recent,
    requests_made: HashSet<Digest>,
    pages_seen: HashSet<Digest>,
    totals: Option<Totals>,
    announced_records: Option<Count>,
    announced_pages: Option<Count>,
    /// Pages that had records, or that led on to others.
    #[serde(default = "unknown_count")]
    filled_pages: u64,
    /// The cursor stays the same, and the server keeps the position.
    #[serde(default)]
    is_scroll: bool,
    /// The first page had records, but neither the configured next link or cursor nor another sign of being the last.
    #[serde(default)]
    pub suspects_typo: bool,
    /// Pages in a row that were empty or mostly repeats.
    idle_pages: u64,
    /// Records that were taken from a page that had changed.
    shifted: u64,
    /// The list has shifted, and no page since has held anything new.
    is_behind: bool,
    /// `next` reads the last page for the second time.
    is_confirming: bool,
    pages: u64,
    pub records: u64,
    /// The API has been seen to use the configured path or header for its next page, in this pull or an earlier one.
    pub paging_confirmed: bool,
    /// No page has been read since the pager was saved.
    #[serde(skip, default = "yes")]
    resumed: bool,
}

/// For a pager that was saved before pages were counted: so many that no announced number can exceed it.
fn unknown_count() -> u64 {
    u32::MAX.into()
}

fn yes() -> bool {
    true
}

/// A page that was read.
#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    request: Request,
    number: Option<u64>,
    records: Digest,
    last: Option<Digest>,
}

impl Visit {
    fn of(request: Request, number: Option<u64>, page: &Page) -> Self {
        Self { request, number, records: page.digest(), last: page.last() }
    }
}

/// What one step found. Records that were already given are taken out.
pub struct Step {
    pub page: Page,
    /// The page before, if it had changed. It was read later, so it has the newer version of a record that is on both.
    pub slipped: Option<Page>,
}

impl Pager {
    pub fn new(api: &Api, base: Request, paging_confirmed: bool) -> Result<Self, PullError> {
        let (next, number) = match api.scheme() {
            Some(Scheme::Offset { param, first } | Scheme::Page { param, first: Some(first), .. }) => {
                (base.with(param, (*first).into())?, Some(*first))
            }
            // With no `first`, the page parameter is left out: to guess 1 would skip a page 0.
            _ => (base.clone(), None),
        };
        Ok(Self {
            base,
            next: Some(next),
            number,
            anchor: None,
            previous: None,
            recent: Recent::default(),
            requests_made: HashSet::new(),
            pages_seen: HashSet::new(),
            totals: None,
            announced_records: None,
            announced_pages: None,
            filled_pages: 0,
            is_scroll: false,
            suspects_typo: false,
            idle_pages: 0,
            shifted: 0,
            is_behind: false,
            is_confirming: false,
            pages: 0,
            records: 0,
            paging_confirmed,
            resumed: false,
        })
    }

    /// Reads the next page, if there is one. Nothing changes until all its requests are answered, so after an error
    /// that [needs no restart](PullError::needs_restart) the pager can be saved or asked again.
    pub async fn step(&mut self, source: Source<'_>) -> Result<Option<Step>, PullError> {
        let api = source.api;
        let Some(request) = self.next.clone() else { return Ok(None) };
        let mut page = self.fetch(source, &request).await?;
        if self.is_confirming {
            self.take_unknown(&mut page);
            self.next = None;
            return Ok(Some(Step { page, slipped: None }));
        }
        let mut visit = Visit::of(request, self.number, &page);
        let starts_at_anchor = self.anchor.is_some() && page.first() == self.anchor;
        let mut slipped = if starts_at_anchor { None } else { self.reread(source, &visit.request, &page).await? };

        if let Some((again, previous)) = slipped.as_mut().zip(self.previous.clone()) {
            let whole = again.clone();
            self.take_unknown(again);
            // After a shift, the same request may rightly be made again, and the same records make up another page.
            self.requests_made.clear();
            self.pages_seen.clear();
            self.is_behind = true;
            let overlaps = page.first().is_some_and(|first| self.recent.set().contains(&first));
            if !overlaps && (self.anchor.is_some() || whole.last() != previous.last) {
                // The list may have moved again between the two reads, so go on from the page that is known to join.
                (visit, page) = (Visit::of(previous.request, previous.number, &whole), whole);
                (self.number, self.pages) = (visit.number, self.pages - 1);
            }
        }

        let count = page.records.len() as u64;
        self.note_counts(api, &page);
        let is_clamped = self.take_new(api, &visit, &mut page, starts_at_anchor)?;
        self.idle_pages = if count == 0 || (page.records.len() as u64) < count / 2 { self.idle_pages + 1 } else { 0 };
        // A query that counts along with its rows gives 0 on an empty page, which must not excuse missing records.
        let total = page.total.filter(|total| *total > 0 || self.previous.is_none());
        self.totals = total.map(|total| Totals::with(self.totals, total)).or(self.totals);
        self.paging_confirmed |= !matches!(page.next, Next::Absent);
        if self.previous.is_none() {
            self.check_first_page(api, &page).map_err(PullError::Unproven)?;
        }

        self.next = match &api.paging {
            Some(paging) if !is_clamped => self.plan_next(paging, source.client, &page, count)?,
            _ => None,
        };
        self.anchor = visit.last.filter(|_| api.paging.as_ref().is_some_and(|paging| overlaps(paging, count)));
        self.check_progress(&visit.request, &page, count)?;
        self.filled_pages += u64::from(count > 0 || self.next.is_some());
        if self.next.is_none() && !is_clamped {
            self.check_last_page(api, &page, count == 0).map_err(PullError::Unproven)?;
        }
        // Every page is read twice, in case a record slipped out of it and back. The last needs a step of its own.
        let is_offset = matches!(api.scheme(), Some(Scheme::Offset { .. }));
        if self.next.is_none() && self.previous.is_some() && !is_offset && rechecks(api, &visit.request) {
            (self.next, self.is_confirming) = (Some(visit.request.clone()), true);
        }
        (self.previous, self.resumed) = (Some(visit), false);
        Ok(Some(Step { page, slipped }))
    }

    /// Leaves in a page that is read for the second time only what has come into it.
    fn take_unknown(&mut self, page: &mut Page) {
        let known = self.recent.set();
        page.records.retain(|record| !known.contains(&record.digest));
        self.recent.add(page);
        self.records += page.records.len() as u64;
        self.shifted += page.records.len() as u64;
    }

    /// Leaves in the next page only what is new. True if it is the last page again, which is how some APIs answer
    /// every position past the end.
    fn take_new(
        &mut self,
        api: &Api,
        visit: &Visit,
        page: &mut Page,
        starts_at_anchor: bool,
    ) -> Result<bool, PullError> {
        let unproven = |cause: &str| Err(PullError::Unproven(cause.to_owned()));
        if !page.records.is_empty() && !self.pages_seen.insert(visit.records) {
            // Page 1 after a request with no page number is the same page, unless the API counts from 0.
            let is_probe = self.number == Some(1) && matches!(api.scheme(), Some(Scheme::Page { first: None, .. }));
            if !is_probe && !self.is_past_total(api) {
                return unproven(SEEN_BEFORE);
            }
            page.records.clear();
            return Ok(!is_probe);
        }
        if self.is_behind {
            drop_leading_known(page, &self.recent.set());
            self.shifted += page.records.len() as u64;
            self.is_behind = page.records.is_empty();
        } else if starts_at_anchor {
            page.records.remove(0);
        } else if self.anchor.is_some() && drop_leading_known(page, &self.recent.set()) == 0 {
            return unproven(
                "the page does not join the one before, so `offset` is not a count of records to this API",
            );
        }
        self.recent.add(page);
        self.records += page.records.len() as u64;
        self.pages += 1;
        Ok(false)
    }

    pub fn is_at_end(&self) -> bool {
        self.next.is_none()
    }

    /// Whether it was saved by an earlier run, after its first page, and has read nothing since.
    pub fn is_resumed(&self) -> bool {
        self.resumed && self.previous.is_some()
    }

    pub fn pages(&self) -> u64 {
        self.pages
    }

    async fn fetch(&self, source: Source<'_>, request: &Request) -> Result<Page, PullError> {
        let api = source.api;
        let page = match source.client.fetch(request).await {
            Ok((request, response)) => Page::read(source, request, response)?,
            Err(PullError::Refused { status, detail })
                if self.previous.is_some() && is_numbered(api) && matches!(status.as_u16(), 400 | 404 | 416 | 422) =>
            {
                if !self.is_past_total(api) {
                    let hint = ": if that is how this API ends, set `total`, `total_pages` or `has_more`";
                    return Err(PullError::Refused { status, detail: detail + hint });
                }
                Page::blank(request.clone(), jiff::Timestamp::MAX)
            }
            Err(fault) => return Err(fault),
        };
        if page.is_blank && self.previous.is_some() && !self.is_past_total(api) {
            return Err(PullError::Unproven("HTTP 204 No Content in the middle of a pull".to_owned()));
        }
        Ok(page)
    }

    /// Reads the page before once more where records may have shifted, and gives it if it has changed.
    async fn reread(&self, source: Source<'_>, request: &Request, page: &Page) -> Result<Option<Page>, PullError> {
        let Some(previous) = &self.previous else { return Ok(None) };
        let (api, by_position) = (source.api, rechecks(source.api, request));
        // To some APIs, a cursor that has expired is the end of the list.
        let may_have_expired = self.resumed && page.records.is_empty() && !matches!(page.next, Next::Is(_));
        if !by_position && (is_numbered(api) || !may_have_expired) {
            return Ok(None);
        }
        let again = self.fetch(source, &previous.request).await?;
        let is_unchanged = again.digest() == previous.records;
        let joins = has_known(&again, &self.recent.set());
        // The first page has no cursor, so reading it again says nothing about whether cursors still work.
        let holds =
            if by_position { is_unchanged || joins && self.idle_pages < MAX_STALLS } else { joins && self.pages > 1 };
        if !holds {
            return Err(PullError::LostPosition(if by_position { SHIFTED } else { EXPIRED }));
        }
        Ok((by_position && !is_unchanged).then_some(again))
    }

    fn is_past_total(&self, api: &Api) -> bool {
        is_numbered(api) && self.totals.is_some_and(|totals| totals.reached_by(self.records))
    }

    /// A short page is no sign of the end: servers cap page sizes, and filter after they page.
    fn plan_next(
        &mut self,
        paging: &Paging,
        client: &Client,
        page: &Page,
        count: u64,
    ) -> Result<Option<Request>, PullError> {
        if page.has_more == Some(false) {
            return Ok(None);
        }
        let (param, number) = match (&paging.scheme, &page.next) {
            (Scheme::Single, _) => return Ok(None),
            (Scheme::Cursor { param, .. }, Next::Is(cursor)) => return self.base.with(param, cursor.clone()).map(Some),
            (Scheme::NextUrl(_) | Scheme::Link(_), Next::Is(link)) if link.is_string() => {
                return client.credentials.follow(&page.request, &text_of(link)).map(Some);
            }
            (Scheme::NextUrl(field), Next::Is(_)) => {
                return Err(PullError::Unproven(format!("{field} is not a URL")));
            }
            (Scheme::Offset { param, .. }, _) if count > 0 => {
                (param, self.number.unwrap_or(0) + count - u64::from(overlaps(paging, count)))
            }
            (Scheme::Page { param, first, .. }, _) => {
                let ordinal = self.number.unwrap_or(1) + u64::from(*first == Some(0));
                if !page.has_more.or(page.total_pages.map(|total| ordinal < total)).unwrap_or(count > 0) {
                    return Ok(None);
                }
                (param, self.number.map_or(1, |number| number + 1))
            }
            _ if page.has_more == Some(true) => {
                return Err(PullError::Unproven(NO_WAY_ON.to_owned()));
            }
            _ => return Ok(None),
        };
        self.number = Some(number);
        self.base.with(param, number.into()).map(Some)
    }

    /// Tells a loop from two things that resemble one, where a page leads to the very request that brought it: if the
    /// page is empty the list has ended, and if it is new the cursor is a scroll.
    fn check_progress(&mut self, made: &Request, page: &Page, count: u64) -> Result<(), PullError> {
        let unproven = |cause: &str| Err(PullError::Unproven(cause.to_owned()));
        let next = self.next.as_ref().map(Request::digest);
        let repeats = next.is_some_and(|next| next == made.digest() || next == page.request.digest());
        self.requests_made.insert(made.digest());
        self.is_scroll |= repeats;
        if self.is_scroll && (page.was_repeated || self.is_resumed()) {
            return Err(PullError::LostPosition(SCROLLED));
        }
        match next {
            Some(_) if repeats && count == 0 && page.has_more == Some(true) => return unproven(NO_WAY_ON),
            Some(_) if repeats && count == 0 => self.next = None,
            Some(_) if repeats && page.ids.is_some_and(|ids| !self.pages_seen.insert(ids)) => {
                return unproven(SEEN_BEFORE);
            }
            Some(next) if !repeats && self.requests_made.contains(&next) => {
                return unproven("the pages loop: the next link or cursor was seen before");
            }
            Some(_) if self.idle_pages >= MAX_IDLE_PAGES => {
                return unproven(&format!("{MAX_IDLE_PAGES} pages in a row with little or nothing new, and no end"));
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_numbered(api: &Api) -> bool {
    matches!(api.scheme(), Some(Scheme::Offset { .. } | Scheme::Page { .. }))
}

/// Whether the next offset starts one record early. After a page of one record, that would get nowhere.
fn overlaps(paging: &Paging, count: u64) -> bool {
    matches!(paging.scheme, Scheme::Offset { .. }) && paging.recheck != Some(false) && count > 1
}

/// Whether this request names a position in the list, so that pages must be checked for records that shifted.
fn rechecks(api: &Api, request: &Request) -> bool {
    let is_position = |name: &str, value: &str| is_among(name, POSITION_NAMES) && value.parse::<u64>().is_ok();
    api.paging.as_ref().and_then(|paging| paging.recheck).unwrap_or_else(|| {
        is_numbered(api) || request.url.query_pairs().any(|(name, value)| is_position(&name, &value))
    })
}
