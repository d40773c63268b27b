//! `paging`: how an API leads from one page to the next.

use serde::Deserialize;

use super::field::{Field, Param};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "PagingKeys")]
pub struct Paging {
    pub scheme: Scheme,
    pub has_more: Option<Field>,
    /// The API leaves the next link or cursor out, instead of sending null, even when there is one page only.
    pub optional: bool,
    /// Whether to look for records that shift between pages. None: wherever pages are positions in a list.
    pub recheck: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum Scheme {
    /// One page is all that is wanted, whatever it says about more.
    Single,
    NextUrl(Field),
    /// The relation to follow in the `Link` header.
    Link(String),
    Cursor {
        from: Field,
        param: Param,
    },
    Offset {
        param: Param,
        first: u64,
    },
    Page {
        param: Param,
        first: Option<u64>,
        total_pages: Option<Field>,
    },
}

/// The table as it is written. An untagged enum would be shorter, but its errors name neither key nor line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { next_url = "$.next" } or { link = "next" }"#)]
struct PagingKeys {
    #[serde(default)]
    single: bool,
    next_url: Option<Field>,
    link: Option<String>,
    cursor: Option<Field>,
    offset: Option<Param>,
    page: Option<Param>,
    param: Option<Param>,
    header: Option<String>,
    first: Option<u64>,
    total_pages: Option<Field>,
    has_more: Option<Field>,
    #[serde(default)]
    optional: bool,
    recheck: Option<bool>,
}

impl TryFrom<PagingKeys> for Paging {
    type Error = &'static str;

    fn try_from(mut keys: PagingKeys) -> Result<Self, Self::Error> {
        let scheme = match (keys.next_url, keys.link, keys.cursor, keys.offset, keys.page) {
            (None, None, None, None, None) if keys.single => Scheme::Single,
            _ if keys.single => return Err("`single` goes with no other kind of paging"),
            (Some(field), None, None, None, None) => Scheme::NextUrl(field),
            (None, Some(relation), None, None, None) => Scheme::Link(relation),
            (None, None, Some(from), None, None) => match (keys.param.take(), keys.header.take()) {
                (Some(param), None) => Scheme::Cursor { from, param },
                (None, Some(name)) => Scheme::Cursor { from, param: Param::Header(name) },
                _ => return Err("`cursor` needs the `param` that sends it back, or else the `header`"),
            },
            (None, None, None, Some(param), None) => Scheme::Offset { param, first: keys.first.take().unwrap_or(0) },
            (None, None, None, None, Some(param)) => {
                Scheme::Page { param, first: keys.first.take(), total_pages: keys.total_pages.take() }
            }
            _ => return Err("paging takes exactly one of `next_url`, `link`, `cursor`, `offset`, `page` and `single`"),
        };
        if keys.param.is_some() || keys.header.is_some() || keys.first.is_some() || keys.total_pages.is_some() {
            return Err("`param` and `header` go with `cursor`, `first` with `offset` or `page`, \
                 and `total_pages` with `page`");
        }
        Ok(Self { scheme, has_more: keys.has_more, optional: keys.optional, recheck: keys.recheck })
    }
}

impl Scheme {
    /// Where a response gives the next link or cursor.
    pub fn next_field(&self) -> Option<&Field> {
        match self {
            Self::NextUrl(field) | Self::Cursor { from: field, .. } => Some(field),
            _ => None,
        }
    }

    /// Where a request carries the cursor, offset or page number.
    pub fn param(&self) -> Option<&Param> {
        match self {
            Self::Cursor { param, .. } | Self::Offset { param, .. } | Self::Page { param, .. } => Some(param),
            Self::Single | Self::NextUrl(_) | Self::Link(_) => None,
        }
    }

    pub fn total_pages(&self) -> Option<&Field> {
        match self {
            Self::Page { total_pages, .. } => total_pages.as_ref(),
            _ => None,
        }
    }
}
