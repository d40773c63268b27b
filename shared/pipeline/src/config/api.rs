//! `[apis.NAME]`: a REST API that `extract` pulls into raw.

use std::fmt;
use std::time::Duration;

use engine::{Path, Step};
use indexmap::IndexMap;
use jiff::fmt::strtime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::Deserialize;
use url::{Host, Url};

use crate::secret::{MaybeSecret, SecretRef};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Api {
    pub url: Url,
    /// POST if there is a body, else GET.
    pub method: Option<Method>,
    pub body: Option<Body>,
    #[serde(default)]
    pub params: IndexMap<String, MaybeSecret>,
    #[serde(default)]
    pub headers: IndexMap<String, MaybeSecret>,
    pub auth: Option<Auth>,
    /// Permits credentials over plain HTTP to another machine.
    #[serde(default)]
    pub allow_http: bool,
    /// None: the response is itself the array of records.
    pub records: Option<Path>,
    /// The number of records on all pages together.
    pub total: Option<Field>,
    /// Where the API reports a failure inside a 200 response.
    pub error: Option<Path>,
    pub paging: Option<Paging>,
    pub delta: Option<Delta>,
    #[serde(default = "default_timeout")]
    pub timeout: Period,
    #[serde(default = "default_retries")]
    pub retries: usize,
    pub requests_per_second: Option<f64>,
    #[serde(default = "default_max_page_mb")]
    pub max_page_mb: u16,
}

fn default_timeout() -> Period {
    Period(Duration::from_secs(60))
}

fn default_retries() -> usize {
    5
}

fn default_max_page_mb() -> u16 {
    32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Method {
    #[serde(rename = "GET", alias = "get")]
    Get,
    #[serde(rename = "POST", alias = "post")]
    Post,
}

/// A TOML table, or JSON in a string for what TOML cannot say: null, and decimals that must stay exact.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Body(pub serde_json::Value);

impl TryFrom<toml::Value> for Body {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        fn to_json(value: toml::Value) -> serde_json::Value {
            match value {
                toml::Value::String(text) => text.into(),
                toml::Value::Integer(number) => number.into(),
                toml::Value::Float(number) => number.into(),
                toml::Value::Boolean(flag) => flag.into(),
                toml::Value::Datetime(time) => time.to_string().into(),
                toml::Value::Array(items) => items.into_iter().map(to_json).collect(),
                toml::Value::Table(table) => table.into_iter().map(|(name, item)| (name, to_json(item))).collect(),
            }
        }
        match value {
            toml::Value::String(json) => serde_json::from_str(&json).map(Self).map_err(|e| format!("not JSON: {e}")),
            value => Ok(Self(to_json(value))),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "snake_case")]
pub enum Auth {
    Bearer(SecretRef),
    Basic { username: MaybeSecret, password: MaybeSecret },
    ApiKey { header: Option<String>, param: Option<String>, value: SecretRef },
    Oauth2(Box<OAuth2>),
}

/// The client credentials grant.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: Url,
    pub client_id: MaybeSecret,
    pub client_secret: SecretRef,
    pub scope: Option<String>,
    /// More form fields for the token request, such as `audience`.
    #[serde(default)]
    pub params: IndexMap<String, String>,
}

/// A value in a response: a path into the body, or the name of a header.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Field {
    Body(Path),
    Header(String),
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !text.starts_with('$') {
            return Ok(Self::Header(text));
        }
        let path = text.parse::<Path>().map_err(|error| error.to_string())?;
        if has_wildcard(&path) {
            Err("this path names one value, so it takes no [*]".into())
        } else {
            Ok(Self::Body(path))
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(path) => write!(f, "{path}"),
            Self::Header(name) => write!(f, "the header {name}"),
        }
    }
}

/// A place in a request: a query parameter, or with `$.` a member of the JSON body.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(try_from = "String")]
pub enum Param {
    Query(String),
    Body(Vec<String>),
}

impl TryFrom<String> for Param {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // OData's `$skip` and `$filter` are query parameters.
        if !text.starts_with("$.") && !text.starts_with("$[") {
            return Ok(Self::Query(text));
        }
        let path = text.parse::<Path>().map_err(|error| error.to_string())?;
        let names = path.steps().iter().map(|step| match step {
            Step::Name(name) => Ok(name.to_string()),
            _ => Err("a place in the body is a path of names, such as $.page.after".to_owned()),
        });
        names.collect::<Result<_, _>>().map(Self::Body)
    }
}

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

/// Flat, since the errors of an untagged enum name neither key nor line.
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
            (None, None, Some(from), None, None) => Scheme::Cursor {
                from,
                param: keys.param.take().ok_or("`cursor` needs the `param` that sends it back")?,
            },
            (None, None, None, Some(param), None) => Scheme::Offset { param, first: keys.first.take().unwrap_or(0) },
            (None, None, None, None, Some(param)) => {
                Scheme::Page { param, first: keys.first.take(), total_pages: keys.total_pages.take() }
            }
            _ => return Err("paging takes exactly one of `next_url`, `link`, `cursor`, `offset`, `page` and `single`"),
        };
        if keys.param.is_some() || keys.first.is_some() || keys.total_pages.is_some() {
            return Err("`param` goes with `cursor`, `first` with `offset` or `page`, and `total_pages` with `page`");
        }
        Ok(Self { scheme, has_more: keys.has_more, optional: keys.optional, recheck: keys.recheck })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delta {
    pub field: Path,
    pub param: Param,
    pub start: Option<Scalar>,
    pub overlap: Option<Overlap>,
    /// Text around `{}`, for a parameter such as `$filter=modified ge {}`.
    pub template: Option<String>,
    /// For a parameter that takes times in another form than the records have.
    pub format: Option<TimeFormat>,
    /// The API also returns records that equal the parameter, so ties need no step back.
    #[serde(default)]
    pub inclusive: bool,
    /// Makes a number a timestamp: time since 1970 in this unit.
    pub unit: Option<EpochUnit>,
    /// The zone of timestamps that name none.
    pub utc_offset: Option<UtcOffset>,
}

/// A `strftime` pattern.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeFormat {
    pub pattern: String,
    /// The smallest difference that it shows, but at least a second.
    pub resolution: SignedDuration,
}

impl TryFrom<String> for TimeFormat {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        let after = |time| strtime::format(&pattern, Timestamp::UNIX_EPOCH + time).ok();
        let steps = [1, 60, 3600, 86_400].map(SignedDuration::from_secs);
        let resolution = steps.into_iter().find(|step| after(*step) != after(SignedDuration::ZERO));
        let wrong = r#"expected a strftime pattern that shows at least the day, such as "%s" or "%Y-%m-%d %H:%M""#;
        Ok(Self { resolution: resolution.ok_or(wrong)?, pattern })
    }
}

impl TimeFormat {
    pub fn names_zone(&self) -> bool {
        self.pattern.contains("%s") || self.pattern.ends_with(['z', 'Z']) || self.pattern.ends_with("GMT")
    }

    /// In UTC. A time since 1970 is a number.
    pub fn write(&self, time: Timestamp) -> serde_json::Value {
        let text = time.strftime(&self.pattern).to_string();
        text.parse::<i64>().ok().filter(|_| self.pattern.starts_with("%s")).map_or(text.into(), Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct UtcOffset(pub jiff::tz::Offset);

impl TryFrom<String> for UtcOffset {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let zone = DateTimeParser::new().parse_time_zone(text).and_then(|zone| zone.to_fixed_offset());
        zone.map(Self).map_err(|_| r#"expected an offset such as "+00:00" or "-05:00""#)
    }
}

/// A watermark as JSON would hold it: a string or a number.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Scalar(pub serde_json::Value);

impl TryFrom<toml::Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text.into())),
            toml::Value::Datetime(time) => Ok(Self(time.to_string().into())),
            toml::Value::Integer(number) => Ok(Self(number.into())),
            _ => Err("expected a timestamp or a whole number; put a decimal in quotes"),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Overlap {
    Time(Duration),
    /// In the watermark's own unit, which for a written timestamp is seconds.
    Count(u64),
}

impl TryFrom<toml::Value> for Overlap {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::Integer(count) => count.try_into().map(Self::Count).map_err(|_| "must not be negative"),
            value => Period::try_from(value).map(|period| Self::Time(period.0)),
        }
    }
}

/// `"90s"`, `"5m"`, `"2d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Period(pub Duration);

impl TryFrom<toml::Value> for Period {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| format!("{value}s"), str::to_owned);
        let signed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        signed.and_then(Duration::try_from).map(Self).map_err(|_| r#"expected a duration such as "30s", "5m" or "2d""#)
    }
}

impl Api {
    pub fn posts(&self) -> bool {
        self.method.map_or(self.body.is_some(), |method| method == Method::Post)
    }

    /// The text that `url`, `params` or `body` put in this place.
    fn configured(&self, param: &Param) -> Option<String> {
        match param {
            Param::Query(name) => match self.params.get(name) {
                Some(MaybeSecret::Plain(text)) => Some(text.clone()),
                _ => self.url.query_pairs().find(|(key, _)| key == name).map(|(_, text)| text.into_owned()),
            },
            Param::Body(names) => {
                names.iter().fold(&self.body.as_ref()?.0, |value, name| &value[name]).as_str().map(str::to_owned)
            }
        }
    }

    /// What is wrong across keys, or beyond what a key's type can say.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        let mut refuse = |wrong: bool, message: &str| problems.extend(wrong.then(|| message.to_owned()));

        let token_url = match &self.auth {
            Some(Auth::Oauth2(oauth)) => Some(&oauth.token_url),
            _ => None,
        };
        let has_secrets = self.auth.is_some()
            || self.params.values().chain(self.headers.values()).any(|value| matches!(value, MaybeSecret::Secret(_)));
        for url in [&self.url].into_iter().chain(token_url) {
            refuse(!matches!(url.scheme(), "http" | "https"), "a URL must start with https:// or http://");
            refuse(!url.username().is_empty() || url.password().is_some(), "put credentials in `auth`, not in a URL");
            refuse(
                has_secrets && !self.allow_http && url.scheme() == "http" && !is_loopback(url),
                "credentials would cross the network unencrypted: use https://, or set `allow_http = true`",
            );
        }
        if let Some(Auth::ApiKey { header, param, .. }) = &self.auth {
            refuse(header.is_some() == param.is_some(), "`api_key` takes exactly one of `header` and `param`");
        }

        let paging_param = self.paging.as_ref().and_then(|paging| match &paging.scheme {
            Scheme::Cursor { param, .. } | Scheme::Offset { param, .. } | Scheme::Page { param, .. } => Some(param),
            Scheme::Single | Scheme::NextUrl(_) | Scheme::Link(_) => None,
        });
        let delta_param = self.delta.as_ref().map(|delta| &delta.param);
        let in_body = paging_param.into_iter().chain(delta_param).any(|param| matches!(param, Param::Body(_)));
        refuse(!self.posts() && (self.body.is_some() || in_body), r#"a body needs `method = "POST"`"#);
        refuse(paging_param.is_some() && paging_param == delta_param, "`paging` and `delta` set the same parameter");

        if let Some(delta) = &self.delta {
            refuse(has_wildcard(&delta.field), "`delta.field` names one value of a record, so it takes no [*]");
            let template_is_blank = delta.template.as_ref().is_some_and(|template| !template.contains("{}"));
            refuse(template_is_blank, "`delta.template` needs {} where the watermark goes");
            let filters = delta.template.as_ref().zip(self.configured(&delta.param));
            refuse(
                filters.is_some_and(|(template, filter)| !template.contains(&filter)),
                "a delta would replace the filter that the request has in `delta.param`: repeat that filter in \
                 `delta.template`, as in \"(FILTER) and Modified gt {}\"",
            );
        }
        let mut outer_steps = self.records.iter().flat_map(|path| path.steps().iter().rev().skip(1));
        refuse(outer_steps.any(|step| matches!(step, Step::Each)), "`records` takes [*] only at its end");
        refuse(self.timeout.0.is_zero(), "`timeout` must be more than zero");
        refuse(self.max_page_mb == 0 || self.max_page_mb > 1024, "`max_page_mb` must be from 1 to 1024");
        let rate_is_wrong = self.requests_per_second.is_some_and(|rate| !(0.001..=1e6).contains(&rate));
        refuse(rate_is_wrong, "`requests_per_second` must be from 0.001 to 1000000");
        problems.dedup();
        problems
    }
}

fn has_wildcard(path: &Path) -> bool {
    path.steps().iter().any(|step| matches!(step, Step::Each))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}
