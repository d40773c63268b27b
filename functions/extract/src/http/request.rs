//! A request for one page. Credentials are added only as it is sent.

use std::collections::BTreeMap;

use pipeline::config::api::{Api, Param};
use pipeline::secret::MaybeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use crate::digest::Digest;
use crate::error::PullError;

#[derive(Clone, Serialize, Deserialize)]
pub struct Request {
    pub url: Url,
    /// With a body, the method is POST.
    pub body: Option<Value>,
    /// Those that differ from request to request: a cursor, or a parent's values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Query parameters in which the server echoed a secret, each with that secret's label.
    pub echoed: Vec<(String, String)>,
}

impl Request {
    /// The configured request, before paging and the watermark add to it.
    pub fn new(api: &Api) -> Self {
        let mut url = api.url.clone();
        for (name, value) in &api.params {
            if let MaybeSecret::Plain(text) = value {
                set_query(&mut url, name, text);
            }
        }
        let body = api.posts().then(|| api.body.as_ref().map_or_else(|| json!({}), |body| body.0.clone()));
        Self { url, body, headers: BTreeMap::new(), echoed: Vec::new() }
    }

    pub fn with(&self, param: &Param, value: Value) -> Result<Self, PullError> {
        let mut request = self.clone();
        match param {
            Param::Query(name) => set_query(&mut request.url, name, &text_of(&value)),
            Param::Header(name) => drop(request.headers.insert(name.clone(), text_of(&value))),
            Param::Body(names) => {
                let mut place = request.body.get_or_insert_default();
                for name in names {
                    if !place.is_object() && !place.is_null() {
                        return Err(PullError::Setup(format!("`body` has no object in which to set {name:?}")));
                    }
                    place = &mut place[name];
                }
                *place = value;
            }
        }
        Ok(request)
    }

    pub fn digest(&self) -> Digest {
        let headers = self.headers.values().map(String::as_str).collect::<Vec<_>>().join("\n");
        Digest::of((json!([self.url, self.body]).to_string() + &headers).as_bytes())
    }
}

/// A string without its quotes; anything else as JSON.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn set_query(url: &mut Url, name: &str, value: &str) {
    retain_query(url, |other, _| other != name);
    let pair = format!("{}={}", encode(name), encode(value));
    let query = url.query().map_or_else(|| pair.clone(), |others| format!("{others}&{pair}"));
    url.set_query(Some(&query));
}

/// The pairs that stay keep their spelling, which a signed link depends on.
pub fn retain_query(url: &mut Url, mut keep: impl FnMut(&str, &str) -> bool) {
    let kept =
        url.query().unwrap_or_default().split('&').filter(|pair| {
            form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(name, value)| keep(&name, &value))
        });
    let query = kept.collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
}

/// With `%20` for a space, which every server reads as one.
pub fn encode(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
