//! Tells objects that are keyed by id, such as `{"U01A": {…}, "U02B": {…}}`, from objects with named fields.
//!
//! Either reading keeps every value. The wrong one only gives awkward tables, so evidence is enough.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::shape::{Shape, seen};

/// No database takes more columns than this, so more names than this are data.
const MOST_NAMES: usize = 2000;
/// With this many names, an object is judged without waiting for the other records. That saves time and memory.
const EARLY_VERDICT: usize = 64;
/// PostgreSQL, SQL Server and SQLite all take a table this wide, with room for the columns that link tables.
const MOST_COLUMNS: usize = 1000;

impl Shape {
    /// Decides which objects are keyed by id, now that all the records have been seen. Where a table would have more
    /// columns than databases take, its widest inner objects are treated as keyed too, and then its rarest fields are
    /// forgotten, which leaves them to `_extra`.
    pub fn settle(&mut self) {
        self.settle_inside();
        self.limit_columns();
    }

    /// Whether the records themselves are objects keyed by id, so that their members are the real records.
    pub fn is_keyed(&self) -> bool {
        let is_too_wide = self.objects == 1 && self.fields.len() > MOST_COLUMNS && self.members_have_one_kind();
        let has_data_for_names = is_too_wide || self.has_ids_for_names() || self.has_alike_members();
        self.objects == self.count && (self.values.is_some() || has_data_for_names)
    }

    pub(super) fn settle_inside(&mut self) {
        for inner in self.inner_mut() {
            if inner.has_ids_for_names() || inner.has_alike_members() || inner.has_fresh_names() {
                inner.merge_fields(&mut 0);
            }
            inner.settle_inside();
        }
    }

    /// Called before a name is added.
    pub(super) fn merge_fields_if_flooded(&mut self, room: &mut usize) {
        let names = self.fields.len();
        let is_due = names >= EARLY_VERDICT && names.is_power_of_two() && *room > 0;
        if names >= MOST_NAMES || is_due && (self.has_ids_for_names() || self.has_alike_members()) {
            self.merge_fields(room);
        }
    }

    fn has_ids_for_names(&self) -> bool {
        let (names, ids) = (self.fields.len(), self.fields().filter(|(name, _)| is_id(name)).count());
        // Some random ids happen to look like words.
        ids > 0 && (ids == names || names >= 8 && 2 * ids > names && self.members_have_one_kind())
    }

    /// Many members that are objects with much the same fields, under names that do not come again and again.
    fn has_alike_members(&self) -> bool {
        let members = || self.fields().map(|(_, member)| member);
        let names = self.fields.len();
        let is_numbered = || self.fields().all(|(name, _)| name.contains(|c: char| c.is_ascii_digit()));
        if !(names >= 8 || names >= 2 && is_numbered()) || !members().all(Self::is_spread) {
            return false;
        }
        let inner: Vec<u64> = members().flat_map(|member| member.fields.keys().copied()).collect();
        let distinct = inner.iter().collect::<HashSet<_>>().len();
        let uses: u64 = members().map(Self::count).sum();
        2 * inner.len() >= names * distinct && (self.objects == 1 || 2 * uses <= names as u64 * self.objects)
    }

    /// Most names were used by one object only, so more objects would bring ever more names.
    fn has_fresh_names(&self) -> bool {
        let used_once = self.fields().filter(|(_, member)| member.count == 1).count();
        let names = self.fields.len();
        let are_most = 4 * used_once >= 3 * names || names >= 100 && 2 * used_once >= names;
        self.objects >= 4 && used_once >= 16 && are_most && self.members_have_one_kind()
    }

    fn members_have_one_kind(&self) -> bool {
        self.fields().fold(0, |kinds, (_, member)| kinds | member.kinds()).count_ones() <= 1
    }

    fn limit_columns(&mut self) {
        while self.columns() > MOST_COLUMNS
            && let Some(widest) = self.widest_inner_object()
        {
            widest.merge_fields(&mut 0);
        }
        if self.columns() > MOST_COLUMNS {
            self.keep_commonest_fields();
        }
        let mut lacks_fields = self.lacks_fields;
        for inner in self.inner_mut().filter(|inner| inner.seen & (seen::ARRAY | seen::OBJECT) != 0) {
            inner.limit_columns();
            lacks_fields |= inner.lacks_fields;
        }
        self.lacks_fields = lacks_fields;
    }

    fn keep_commonest_fields(&mut self) {
        let mut by_use: Vec<_> = self.fields.iter().map(|(&tag, (_, field))| (tag, field.count)).collect();
        by_use.sort_by_key(|&(_, count)| Reverse(count));
        let kept: HashSet<u64> = by_use.iter().take(MOST_COLUMNS).map(|&(tag, _)| tag).collect();
        self.fields.retain(|tag, _| kept.contains(tag));
        self.lacks_fields = true;
    }

    fn columns(&self) -> usize {
        if self.is_spread() { self.fields().map(|(_, field)| field.columns()).sum() } else { 1 }
    }

    /// The field that has the most columns, or the object inside it that has most of those.
    fn widest_inner_object(&mut self) -> Option<&mut Self> {
        let spread = self.fields.values_mut().map(|(_, field)| field).filter(|field| field.is_spread());
        let widest = spread.max_by_key(|field| field.columns())?;
        let half = widest.columns() / 2;
        let has_wide_part = widest.fields().any(|(_, field)| field.is_spread() && field.columns() > half);
        if has_wide_part { widest.widest_inner_object() } else { Some(widest) }
    }
}

/// Whether a name is a number, a date, an address or a generated code, and not a word that a programmer chose.
fn is_id(name: &str) -> bool {
    let is_code = |part: &str| {
        let bytes = part.as_bytes();
        let changes = bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
        let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
        let is_upper_case = !bytes.iter().any(u8::is_ascii_lowercase);
        digits >= 5 || bytes.len() >= 7 && (changes >= 3 || changes >= 1 && is_upper_case && digits >= 2)
    };
    let is_numeric = name.contains(|c: char| c.is_ascii_digit()) && !name.contains(char::is_alphabetic);
    let is_email = name.split_once('@').is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_date = name.get(..10).is_some_and(|start| crate::types::parse_date(start).is_ok());
    is_numeric || is_email || is_date || name.split(|c: char| !c.is_ascii_alphanumeric()).any(is_code)
}
