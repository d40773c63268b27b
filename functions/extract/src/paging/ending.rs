//! The proof that a list has ended: nothing that its pages said may promise more than was read.

use pipeline::config::api::{Api, Field, Scheme};

use super::page::{Next, Page};
use super::signs::{Count, is_omitted_by_standard};
use super::{Pager, is_numbered, rechecks};
use crate::error::PullError;

impl Pager {
    /// Keeps the totals that a page announces under a usual name, with no setting that points to them.
    pub(super) fn note_counts(&mut self, api: &Api, page: &Page) {
        // A total that falls while the list is read by position, unchecked, is the sign of a record that slipped.
        let may_fall = !is_numbered(api) || rechecks(api, &page.request);
        let counts =
            [(&mut self.announced_records, &page.signs.records), (&mut self.announced_pages, &page.signs.pages)];
        for (known, announced) in counts {
            let Some(announced) = announced else { continue };
            // A query that counts along with its rows gives 0 on an empty page.
            let is_lower = |known: &Count| may_fall && announced.number < known.number && !page.records.is_empty();
            // A number under another name, such as one page's `count`, does not correct a `total`.
            let replaces = |known: &Count| {
                if known.place == announced.place { is_lower(known) } else { announced.number > known.number }
            };
            if known.as_ref().is_none_or(replaces) {
                *known = Some(announced.clone());
            }
        }
    }

    /// For the page at which the configured paging ends. `is_empty` is whether it came with no records.
    pub(super) fn check_last_page(&self, api: &Api, page: &Page, is_empty: bool) -> Result<(), String> {
        if matches!(api.scheme(), Some(Scheme::Single)) {
            return Ok(());
        }
        let signs = &page.signs;
        let is_confirmed_end = page.has_more == Some(false)
            || self.totals.is_some_and(|totals| totals.reached_by(self.records))
            || matches!(page.next, Next::Is(_))
            || signs.is_last && self.previous.is_some();
        // Many APIs work out a next offset or cursor for every page, even an empty one.
        let is_routine = is_empty && self.previous.is_some() && api.scheme().and_then(Scheme::param).is_some();
        let link = signs.next_relation.as_ref().or(signs.next_link.as_ref().filter(|_| !is_routine));
        let flag = signs.more_flag.as_ref().filter(|_| page.has_more != Some(false));
        match link.filter(|_| !is_confirmed_end).or(flag) {
            Some(sign) => Err(self.unfollowed(api, &format!("{sign} says that there are more pages"))),
            None => Ok(()),
        }
    }

    /// Holds the whole list to its total. `changed` is how many records are stamped later than the pull's start.
    pub fn check_total(&self, api: &Api, changed: u64) -> Result<(), PullError> {
        let Some(last) = &self.previous else { return Ok(()) };
        if let Some(totals) = self.totals {
            let verdict = totals.check(self.records, rechecks(api, &last.request), changed + self.shifted);
            return verdict.map_err(PullError::Unproven);
        }
        let (expected, read, noun) = match (api.scheme(), &self.announced_records, &self.announced_pages) {
            (Some(Scheme::Single | Scheme::Page { first: Some(2..), .. } | Scheme::Offset { first: 2.., .. }), ..) => {
                return Ok(());
            }
            (_, Some(records), _) if records.number > self.records => (records, self.records, "records"),
            // An empty list may be said to have one page, and a shift changes how records fall into pages.
            (_, _, Some(pages)) if pages.number > self.filled_pages.max(1) && self.shifted == 0 => {
                (pages, self.filled_pages, "pages")
            }
            _ => return Ok(()),
        };
        let Count { place, number } = expected;
        let sign = format!("{place} says that there is a total of {number} {noun}, but the list ended after {read}");
        Err(PullError::Unproven(self.unfollowed(api, &sign)))
    }

    fn unfollowed(&self, api: &Api, sign: &str) -> String {
        const OTHERWISE: &str = "If it means something else to this API, list it in `ignore_signs`";
        match api.scheme().map(Scheme::next_field) {
            None => {
                format!("{sign}. Set `paging` to follow them, or to `{{ single = true }}` for one page. {OTHERWISE}")
            }
            Some(Some(field)) if !self.paging_confirmed => format!("{sign}, but {}", typo(field)),
            Some(_) => format!("{sign}, and `paging` leads no further. {OTHERWISE}"),
        }
    }

    /// A mistyped path looks just like the end of the list, and the watermark would pass all that lies behind it.
    pub(super) fn check_first_page(&mut self, api: &Api, page: &Page) -> Result<(), String> {
        if page.records.is_empty() {
            return Ok(());
        }
        let has_more = api.paging.as_ref().and_then(|paging| paging.has_more.as_ref());
        let is_optional = api.paging.as_ref().is_some_and(|paging| paging.optional);
        let expected = [
            (api.total.as_ref(), page.total.is_some()),
            (api.scheme().and_then(Scheme::total_pages), page.total_pages.is_some()),
            (has_more, page.has_more.is_some() || is_optional),
        ];
        if let Some(field) = expected.into_iter().find_map(|(field, is_found)| field.filter(|_| !is_found)) {
            return Err(typo(field));
        }
        let is_whole = page.has_more == Some(false) || page.total == Some(self.records) || page.signs.is_last;
        let next = api.scheme().and_then(Scheme::next_field);
        self.suspects_typo = !(self.paging_confirmed || is_optional || is_whole)
            && next.is_some_and(|field| !is_omitted_by_standard(field, api.records.as_ref()));
        Ok(())
    }
}

fn typo(field: &Field) -> String {
    let advice = if matches!(field, Field::Header(_)) { " A path into the body starts with `$.`." } else { "" };
    format!("{field} is absent from the first page: is it a typo?{advice}")
}

/// What to say when no page has ever had the configured next link or cursor.
pub fn never_seen(scheme: &Scheme) -> Option<String> {
    const ADVICE: &str = "set `optional = true` in `paging`";
    match scheme {
        Scheme::Link(relation) => Some(format!(
            "no page so far has had a Link header with rel={relation:?}. If the list fits on one, {ADVICE}"
        )),
        _ => Some(format!("{} If the API leaves it out when there is one page, {ADVICE}", typo(scheme.next_field()?))),
    }
}
