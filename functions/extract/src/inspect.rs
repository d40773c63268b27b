//! Looking at an API and its state without pulling it, and resetting that state.

use jiff::Timestamp;
use pipeline::config::api::Api;
use pipeline::store::Stores;
use pipeline::{Pipeline, describe};
use serde::Serialize;
use serde_json::Value;

use crate::pull::Pull;
use crate::state::{State, StateFile};
use crate::{Error, Options, delta};

#[derive(Debug, Serialize)]
pub struct Standing {
    pub api: String,
    pub watermark: Option<Value>,
    /// The delta parameter of the next pull.
    pub next_parameter: Option<Value>,
    pub last_complete_pull: Option<Timestamp>,
    /// How many records an unfinished pull has read.
    pub unfinished_records: Option<u64>,
    /// The saved state is for another request, so the next pull starts over.
    pub request_changed: bool,
}

pub async fn show(name: &str, api: &Api, stores: &Stores) -> Result<Standing, Error> {
    let failed = |fault| Error::about(name, &fault);
    let fresh = State::new(api);
    let saved = StateFile::new(&stores.state, name).read().await.map_err(failed)?;
    let request_changed = saved.as_ref().is_some_and(|saved| saved.selection != fresh.selection);
    let state = saved.filter(|_| !request_changed).unwrap_or(fresh);
    let watermark = state.watermark.as_ref().map(|watermark| watermark.value);
    let next_parameter = match &api.delta {
        Some(delta) => delta::since(delta, watermark).map_err(failed)?.map(|since| delta::parameter(delta, since)),
        None => None,
    };
    Ok(Standing {
        api: name.to_owned(),
        watermark: watermark.map(Into::into),
        next_parameter,
        last_complete_pull: state.finished,
        unfinished_records: state.place().map(|place| place.walk.records),
        request_changed,
    })
}

/// Forgets the watermark and any saved place. A pull that is under way is superseded.
pub async fn reset(name: &str, api: &Api, stores: &Stores) -> Result<(), Error> {
    StateFile::new(&stores.state, name).write(&mut State::new(api)).await.map_err(|fault| Error::about(name, &fault))
}

/// Reads the first page as the next pull would, once, and gives its number of records. Writes nothing.
pub async fn probe(name: &str, api: &Api, pipeline: &Pipeline) -> Result<usize, String> {
    let (api, options) = (Api { retries: 0, ..api.clone() }, Options::default());
    let mut pull = Pull::new(name, &api, pipeline, &options).await.map_err(|fault| describe(&fault))?;
    let first_page = async {
        let mut place = pull.start()?;
        let Some(mut step) = place.walk.step(&api, &mut pull.client).await? else { return Ok(0) };
        let count = step.page.records.len();
        if let Some(delta) = &api.delta {
            place.tracker.observe(delta, None, &mut step.page)?;
            place.tracker.finish(delta, None)?;
        }
        Ok::<_, crate::fault::Fault>(count)
    };
    let result = first_page.await;
    result.map_err(|fault| pull.client.credentials.redact(&describe(&fault)))
}
