//! What is kept between pulls, in `state/extract/NAME.json`. Every write is conditional.

use std::sync::Arc;

use jiff::Timestamp;
use pipeline::config::api::{Api, Scheme};
use pipeline::secret::MaybeSecret;
use pipeline::store::{Condition, Metadata, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::delta::{Tracker, Watermark};
use crate::digest::Digest;
use crate::fault::Fault;
use crate::request::Request;
use crate::walk::Walk;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct State {
    format: u32,
    /// Makes each write differ from the last, since equal bytes have equal versions on S3.
    nonce: u32,
    /// Which records the watermark speaks of.
    pub selection: Digest,
    pub finished: Option<Timestamp>,
    pub watermark: Option<Watermark>,
    pub paging_confirmed: bool,
    /// A [`Place`], as it was when the last file was written.
    pub place: Option<Box<serde_json::value::RawValue>>,
}

/// How far an unfinished pull has come. All before it is in raw.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub walk: Walk,
    pub tracker: Tracker,
}

impl State {
    pub fn new(api: &Api) -> Self {
        Self {
            format: FORMAT,
            nonce: 0,
            selection: selection(api),
            finished: None,
            watermark: None,
            paging_confirmed: false,
            place: None,
        }
    }

    /// None also for a place that cannot be read, since starting again is always safe.
    pub fn place(&self) -> Option<Place> {
        serde_json::from_str(self.place.as_ref()?.get()).ok()
    }
}

/// A watermark says nothing about records that an earlier URL, filter or way of paging left out.
fn selection(api: &Api) -> Digest {
    let settings = api.headers.iter().chain(&api.params).map(|(name, value)| match value {
        MaybeSecret::Plain(text) => format!("{name}={text}"),
        MaybeSecret::Secret(_) => name.clone(),
    });
    let mut settings: Vec<String> = settings.collect();
    settings.sort();
    let paging = api.paging.as_ref().map(|paging| {
        let scheme = match &paging.scheme {
            Scheme::Single => json!(["single"]),
            Scheme::NextUrl(from) => json!(["next_url", from.to_string()]),
            Scheme::Link(relation) => json!(["link", relation]),
            Scheme::Cursor { from, param } => json!(["cursor", from.to_string(), param]),
            Scheme::Offset { param, first } => json!(["offset", param, first]),
            Scheme::Page { param, first, total_pages } => {
                json!(["page", param, first, total_pages.as_ref().map(ToString::to_string)])
            }
        };
        json!([scheme, paging.has_more.as_ref().map(ToString::to_string)])
    });
    let delta = api.delta.as_ref().map(|delta| {
        let start = delta.start.as_ref().map(|start| &start.0);
        let format = delta.format.as_ref().map(|format| &format.pattern);
        let offset = delta.utc_offset.map(|zone| zone.0.seconds());
        json!([delta.field.to_string(), delta.param, start, delta.template, delta.unit, offset, format])
    });
    let records = api.records.as_ref().map(ToString::to_string);
    Digest::of(json!([api.url, Request::new(api).body, settings, records, paging, delta]).to_string().as_bytes())
}

pub struct StateFile {
    store: Arc<dyn Store>,
    key: String,
    expected: Condition,
}

impl StateFile {
    /// Until it is read, a write replaces whatever is there.
    pub fn new(store: &Arc<dyn Store>, name: &str) -> Self {
        Self { store: Arc::clone(store), key: format!("extract/{name}.json"), expected: Condition::Any }
    }

    pub async fn read(&mut self) -> Result<Option<State>, Fault> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let found = self.store.get(&self.key).await?;
        self.expected = Condition::unchanged(found.as_ref().map(|(object, _)| object));
        let Some((_, bytes)) = found else { return Ok(None) };
        let place = self.store.location().describe(&self.key);
        let damaged = |error| Fault::Setup(format!("{place} is damaged ({error}): `extract --reset` starts again"));
        match serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.format {
            FORMAT => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
            other => Err(Fault::Setup(format!("{place} has format {other}, which needs a newer silversmith"))),
        }
    }

    pub async fn write(&mut self, state: &mut State) -> Result<(), Fault> {
        state.nonce = fastrand::u32(..);
        let bytes = serde_json::to_vec(state).map_err(|error| Fault::Setup(error.to_string()))?;
        match self.store.put(&self.key, bytes.into(), Metadata::new(), self.expected.clone()).await {
            Ok(version) => self.expected = Condition::Is(version),
            Err(error) if error.is_conflict() => return Err(Fault::Superseded),
            Err(error) => return Err(error.into()),
        }
        Ok(self.store.sync(std::slice::from_ref(&self.key)).await?)
    }
}
