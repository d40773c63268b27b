//! The way through an API's pages, and the proof that it reached the end. It can be saved between any two pages.

use std::collections::HashSet;

use pipeline::config::api::{Api, Field, Paging, Scheme};
use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::digest::Digest;
use crate::envelope::{Sign, is_among, is_omitted_by_standard};
use crate::fault::Fault;
use crate::page::{Next, Page};
use crate::request::{Request, text_of};
use crate::shift::{Recent, drop_leading_known, has_known};
use crate::total::Totals;

/// Filtered scans do send empty pages on their way, but an API that sends only those would never end.
const MAX_IDLE_PAGES: u64 = 1000;
/// So many shifts in a row with no headway mean that the list will not hold still.
const MAX_STALLS: u64 = 10;
/// A link with a number under one of these names is a position in a list, just like an offset.
const POSITION_NAMES: &str = "page pagenumber pageno offset pageoffset skip start startat";

#[derive(Serialize, Deserialize)]
pub struct Walk {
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
    /// No page has been read since the walk was saved.
    #[serde(skip, default = "yes")]
    resumed: bool,
}

fn yes() -> bool {
    true
}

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

impl Walk {
    pub fn new(api: &Api, base: Request, paging_confirmed: bool) -> Result<Self, Fault> {
        let (next, number) = match scheme(api) {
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

    /// Gives None at the end. Nothing changes before the last request is answered, so [`Fault::OutOfTime`] leaves a
    /// walk that can be saved.
    pub async fn step(&mut self, api: &Api, client: &mut Client<'_>) -> Result<Option<Step>, Fault> {
        let Some(request) = self.next.clone() else { return Ok(None) };
        let mut page = self.fetch(api, client, &request).await?;
        if self.is_confirming {
            self.take_unknown(&mut page);
            self.next = None;
            return Ok(Some(Step { page, slipped: None }));
        }
        let mut visit = Visit::of(request, self.number, &page);
        let starts_at_anchor = self.anchor.is_some() && page.first() == self.anchor;
        let mut slipped = if starts_at_anchor { None } else { self.reread(api, client, &visit.request, &page).await? };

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
        let is_clamped = self.take_new(api, &visit, &mut page, starts_at_anchor)?;
        self.idle_pages = if count == 0 || (page.records.len() as u64) < count / 2 { self.idle_pages + 1 } else { 0 };
        self.totals = page.total.map(|total| Totals::with(self.totals, total)).or(self.totals);
        self.paging_confirmed |= !matches!(page.next, Next::Absent);
        if self.previous.is_none() {
            self.check_first_page(api, &page).map_err(|cause| Fault::unproven(&visit.request.url, cause))?;
        }

        self.next = match &api.paging {
            Some(paging) if !is_clamped => self.plan_next(paging, client, &page, count)?,
            _ => None,
        };
        self.anchor = visit.last.filter(|_| api.paging.as_ref().is_some_and(|paging| overlaps(paging, count)));
        self.check_progress(&visit.request)?;
        // A record may have slipped back and then forth again. For every other page, its second read catches that.
        let is_offset = matches!(scheme(api), Some(Scheme::Offset { .. }));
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
    fn take_new(&mut self, api: &Api, visit: &Visit, page: &mut Page, starts_at_anchor: bool) -> Result<bool, Fault> {
        let unproven = |cause| Err(Fault::unproven(&visit.request.url, cause));
        if !page.records.is_empty() && !self.pages_seen.insert(visit.records) {
            // Page 1 after a request with no page number is the same page, unless the API counts from 0.
            let is_probe = self.number == Some(1) && matches!(scheme(api), Some(Scheme::Page { first: None, .. }));
            if !is_probe && !self.is_past_total(api) {
                return unproven("this page was seen before: the API loops, or does not take the paging parameter");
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

    /// The last part of the proof. `changed` is how many records are stamped later than the pull's start.
    pub fn check_total(&self, api: &Api, changed: u64) -> Result<(), Fault> {
        let Some((totals, last)) = self.totals.zip(self.previous.as_ref()) else { return Ok(()) };
        let verdict = totals.check(self.records, rechecks(api, &last.request), changed + self.shifted);
        verdict.map_err(|cause| Fault::unproven(&last.request.url, cause))
    }

    async fn fetch(&self, api: &Api, client: &mut Client<'_>, request: &Request) -> Result<Page, Fault> {
        let page = match client.fetch(request).await {
            Ok((request, response)) => Page::read(api, request, response)?,
            Err(Fault::Refused { url, status, .. })
                if self.previous.is_some() && is_numbered(api) && matches!(status.as_u16(), 400 | 404 | 416 | 422) =>
            {
                if !self.is_past_total(api) {
                    let hint = ": if that is how this API ends, set `total`, `total_pages` or `has_more`";
                    return Err(Fault::Refused { url, status, hint });
                }
                Page::blank(request.clone(), jiff::Timestamp::MAX)
            }
            Err(fault) => return Err(fault),
        };
        if page.is_blank && self.previous.is_some() && !self.is_past_total(api) {
            return Err(Fault::unproven(&request.url, "HTTP 204 No Content in the middle of a pull"));
        }
        Ok(page)
    }

    /// Reads the page before once more where records may have shifted, and gives it if it has changed.
    async fn reread(
        &self,
        api: &Api,
        client: &mut Client<'_>,
        request: &Request,
        page: &Page,
    ) -> Result<Option<Page>, Fault> {
        let Some(previous) = &self.previous else { return Ok(None) };
        let by_position = rechecks(api, request);
        // To some APIs, a cursor that has expired is the end of the list.
        let may_have_expired = self.resumed && page.records.is_empty() && !matches!(page.next, Next::Is(_));
        if !by_position && (is_numbered(api) || !may_have_expired) {
            return Ok(None);
        }
        let again = self.fetch(api, client, &previous.request).await?;
        let is_unchanged = again.digest() == previous.records;
        let joins = has_known(&again, &self.recent.set());
        // The first page has no cursor, so it vouches for none.
        let holds =
            if by_position { is_unchanged || joins && self.idle_pages < MAX_STALLS } else { joins && self.pages > 1 };
        if !holds {
            return Err(Fault::Adrift { url: request.url.to_string() });
        }
        Ok((by_position && !is_unchanged).then_some(again))
    }

    fn is_past_total(&self, api: &Api) -> bool {
        is_numbered(api) && self.totals.is_some_and(|totals| totals.reached_by(self.records))
    }

    /// A mistyped path looks just like the end of the list, and the watermark would pass all that lies behind it.
    fn check_first_page(&self, api: &Api, page: &Page) -> Result<(), String> {
        let next = match scheme(api) {
            Some(Scheme::NextUrl(field) | Scheme::Cursor { from: field, .. }) => Some(field),
            _ => None,
        };
        match (&page.sign, next) {
            (Sign::More(sign), None) => {
                return Err(format!(
                    "{sign} says that there are more pages, which `paging` does not lead to. Set `paging` to follow \
                     them, or to `{{ single = true }}` to take only this one"
                ));
            }
            (Sign::More(sign), Some(field)) if !self.paging_confirmed && page.has_more != Some(false) => {
                return Err(format!("{} There are more pages, as {sign} says", typo(field)));
            }
            _ => {}
        }
        if page.records.is_empty() {
            return Ok(());
        }
        let (has_more, total_pages) = match &api.paging {
            Some(Paging { has_more, scheme: Scheme::Page { total_pages, .. }, .. }) => (has_more, total_pages),
            Some(Paging { has_more, .. }) => (has_more, &None),
            None => (&None, &None),
        };
        let is_optional = api.paging.as_ref().is_some_and(|paging| paging.optional);
        let expected = [
            (&api.total, page.total.is_some()),
            (total_pages, page.total_pages.is_some()),
            (has_more, page.has_more.is_some() || is_optional),
        ];
        if let Some((Some(field), _)) = expected.into_iter().find(|(field, found)| field.is_some() && !found) {
            return Err(typo(field));
        }
        let is_whole =
            page.has_more == Some(false) || page.total == Some(self.records) || matches!(page.sign, Sign::Last);
        let needs_proof = !self.paging_confirmed && !is_optional && !is_whole;
        match next {
            Some(field) if needs_proof && !is_omitted_by_standard(field, api.records.as_ref()) => {
                Err(typo_or_optional(field))
            }
            _ => Ok(()),
        }
    }

    /// A short page is no sign of the end: servers cap page sizes, and filter after they page.
    fn plan_next(
        &mut self,
        paging: &Paging,
        client: &Client<'_>,
        page: &Page,
        count: u64,
    ) -> Result<Option<Request>, Fault> {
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
                return Err(Fault::unproven(&page.request.url, format!("{field} is not a URL")));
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
                return Err(Fault::unproven(&page.request.url, "the API says that it has more, but not where"));
            }
            _ => return Ok(None),
        };
        self.number = Some(number);
        self.base.with(param, number.into()).map(Some)
    }

    fn check_progress(&mut self, made: &Request) -> Result<(), Fault> {
        self.requests_made.insert(made.digest());
        match &self.next {
            Some(next) if self.requests_made.contains(&next.digest()) => {
                Err(Fault::unproven(&made.url, format!("the pages loop: the next one, {}, was seen before", next.url)))
            }
            Some(_) if self.idle_pages >= MAX_IDLE_PAGES => Err(Fault::unproven(
                &made.url,
                format!("{MAX_IDLE_PAGES} pages in a row with little or nothing new, and no end"),
            )),
            _ => Ok(()),
        }
    }
}

fn typo(field: &Field) -> String {
    let advice = if matches!(field, Field::Header(_)) { " A path into the body starts with `$.`." } else { "" };
    format!("{field} is absent from the first page: is it a typo?{advice}")
}

pub fn typo_or_optional(field: &Field) -> String {
    typo(field) + " If the API leaves it out when there is one page, set `optional = true` in `paging`"
}

fn scheme(api: &Api) -> Option<&Scheme> {
    api.paging.as_ref().map(|paging| &paging.scheme)
}

fn is_numbered(api: &Api) -> bool {
    matches!(scheme(api), Some(Scheme::Offset { .. } | Scheme::Page { .. }))
}

/// After a page of one record, asking for it again would get nowhere.
fn overlaps(paging: &Paging, count: u64) -> bool {
    matches!(paging.scheme, Scheme::Offset { .. }) && paging.recheck != Some(false) && count > 1
}

/// Links are rechecked only for a delta, where no later pull would bring what was missed.
fn rechecks(api: &Api, request: &Request) -> bool {
    let is_position = |name: &str, value: &str| is_among(name, POSITION_NAMES) && value.parse::<u64>().is_ok();
    api.paging.as_ref().and_then(|paging| paging.recheck).unwrap_or_else(|| {
        is_numbered(api)
            || api.delta.is_some() && request.url.query_pairs().any(|(name, value)| is_position(&name, &value))
    })
}
