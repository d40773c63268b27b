//! `[apis.NAME]`: a REST API that `extract` pulls into raw.

mod auth;
mod check;
mod delta;
mod field;
mod for_each;
mod paging;

use std::time::Duration;

use engine::Path;
use indexmap::IndexMap;
use serde::Deserialize;
use url::Url;

pub use auth::{Auth, OAuth2};
pub(super) use check::check_all;
pub use delta::{Delta, EpochUnit, Overlap, Period, Scalar, TimeFormat, UtcOffset};
pub use field::{Field, Param};
pub use for_each::{ForEach, fill_placeholders, lone_placeholder, placeholders};
pub use paging::{Paging, Scheme};

use crate::secret::MaybeSecret;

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
    /// The other origins to which links and redirects may lead.
    #[serde(default)]
    pub origins: Vec<Url>,
    pub for_each: Option<ForEach>,
    /// None: the response is itself the array of records.
    pub records: Option<Path>,
    /// A page that reports no error may leave its list out, whatever else it holds.
    #[serde(default)]
    pub records_optional: bool,
    /// Members and headers that look like a total, a next link or an error, but mean something else to this API.
    #[serde(default)]
    pub ignore_signs: Vec<String>,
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

impl Api {
    pub fn posts(&self) -> bool {
        self.method.map_or(self.body.is_some(), |method| method == Method::Post)
    }

    pub fn has_secrets(&self) -> bool {
        self.auth.is_some()
            || self.params.values().chain(self.headers.values()).any(|value| matches!(value, MaybeSecret::Secret(_)))
    }

    pub fn oauth(&self) -> Option<&OAuth2> {
        match &self.auth {
            Some(Auth::Oauth2(oauth)) => Some(oauth),
            _ => None,
        }
    }

    pub fn scheme(&self) -> Option<&Scheme> {
        self.paging.as_ref().map(|paging| &paging.scheme)
    }

    /// The name of the API for whose records this one is asked.
    pub fn parent(&self) -> Option<&str> {
        self.for_each.as_ref().map(|for_each| for_each.api.get_ref().as_str())
    }
}

/// The API `name`, then its parent, and so on up to the one that has none.
pub fn lineage<'a>(apis: &'a IndexMap<String, Api>, name: &str) -> impl Iterator<Item = (&'a str, &'a Api)> + use<'a> {
    let find = |name: &str| apis.get_key_value(name).map(|(name, api)| (name.as_str(), api));
    std::iter::successors(find(name), move |(_, api)| find(api.parent()?))
}
