//! One pull of one API, and the order of its writes: claim the state, commit the file, then move the state on.

use pipeline::config::api::{Api, Scheme};
use pipeline::store::Stores;
use pipeline::{Pipeline, describe};
use serde_json::value::to_raw_value;

use crate::Options;
use crate::client::Client;
use crate::delta::{self, Tracker};
use crate::fault::Fault;
use crate::mark::Mark;
use crate::output::Output;
use crate::page::Page;
use crate::request::Request;
use crate::state::{Place, State, StateFile};
use crate::summary::{Pulled, Status};
use crate::walk::{Step, Walk, typo_or_optional};

/// How often one run starts a pull again after losing its way.
const MAX_RESTARTS: usize = 2;

pub async fn pull(name: &str, api: &Api, pipeline: &Pipeline, options: &Options) -> Pulled {
    let mut pull = match Pull::new(name, api, pipeline, options).await {
        Ok(pull) => pull,
        Err(fault) => return Pulled { api: name.to_owned(), error: Some(describe(&fault)), ..Pulled::default() },
    };
    match pull.run().await {
        Ok(status) => pull.summary.status = status,
        Err(Fault::Superseded) => pull.summary.status = Status::Superseded,
        Err(fault) => pull.summary.error = Some(pull.client.credentials.redact(&describe(&fault))),
    }
    Pulled { requests: pull.client.transport.requests, retries: pull.client.transport.retried, ..pull.summary }
}

pub struct Pull<'a> {
    api: &'a Api,
    stores: &'a Stores,
    options: &'a Options,
    pub client: Client<'a>,
    file: StateFile,
    state: State,
    since: Option<Mark>,
    output: Option<Output>,
    /// This run has read a page.
    has_advanced: bool,
    summary: Pulled,
}

impl<'a> Pull<'a> {
    pub async fn new(name: &str, api: &'a Api, pipeline: &'a Pipeline, options: &'a Options) -> Result<Self, Fault> {
        let mut summary = Pulled { api: name.to_owned(), ..Pulled::default() };
        let stores = &pipeline.stores;
        let mut file = StateFile::new(&stores.state, name);
        let mut state = State::new(api);
        match file.read().await? {
            Some(saved) if saved.selection == state.selection => state = saved,
            Some(saved) if saved.watermark.is_some() => {
                summary.warnings.push("the request has changed since the last pull, so this one starts over".into());
            }
            _ => {}
        }
        let watermark = state.watermark.as_ref().map(|watermark| watermark.value);
        summary.watermark = watermark.map(Into::into);
        let since = api.delta.as_ref().map(|delta| delta::since(delta, watermark)).transpose()?.flatten();
        let client = Client::new(api, &pipeline.platform, options.deadline).await?;
        Ok(Self { api, stores, options, client, file, state, since, output: None, has_advanced: false, summary })
    }

    pub fn start(&self) -> Result<Place, Fault> {
        let request = delta::first_request(Request::new(self.api), self.api.delta.as_ref(), self.since)?;
        Ok(Place {
            walk: Walk::new(self.api, request, self.state.paging_confirmed)?,
            tracker: Tracker::new(self.state.watermark.as_ref()),
        })
    }

    async fn run(&mut self) -> Result<Status, Fault> {
        let saved = self.state.place();
        let mut is_resuming = saved.is_some();
        let mut place = saved.map_or_else(|| self.start(), Ok)?;
        let mut restarts = 0;
        let fault = loop {
            let fault = match self.follow(&mut place).await {
                Ok(()) => match self.finish(place).await {
                    Ok(()) => return Ok(Status::Complete),
                    Err(fault) => break fault,
                },
                Err(Fault::OutOfTime { .. }) if self.has_advanced => return self.pause(&place).await,
                Err(fault) => fault,
            };
            // A saved cursor may have expired, and APIs say so in every possible way.
            let is_stale = is_resuming
                && !self.has_advanced
                && (fault.spoils_place() || matches!(fault, Fault::Unavailable { .. }));
            if !is_stale && (!matches!(fault, Fault::Adrift { .. }) || restarts == MAX_RESTARTS) {
                break fault;
            }
            self.summary.warnings.push(self.client.credentials.redact(&format!("started again after {fault}")));
            self.summary.shifts += u64::from(!is_stale);
            (is_resuming, restarts, self.output) = (false, restarts + 1, None);
            place = self.start()?;
        };
        // With no page read at all, the API is down or refuses us, which says nothing about the place.
        if fault.spoils_place() && self.has_advanced && self.state.place.take().is_some() {
            // If this write fails, the next run meets the same fault and tries again.
            let _ = self.write_state().await;
        }
        Err(fault)
    }

    async fn follow(&mut self, place: &mut Place) -> Result<(), Fault> {
        while let Some(Step { page, slipped }) = place.walk.step(self.api, &mut self.client).await? {
            self.has_advanced = true;
            self.summary.pages += u64::from(!page.records.is_empty());
            self.summary.shifts += u64::from(slipped.is_some());
            self.summary.repairs += page.repairs;
            for page in [page].into_iter().chain(slipped) {
                self.take(&mut place.tracker, page)?;
            }
            if self.output.as_ref().is_some_and(Output::is_full) && !place.walk.is_at_end() {
                self.checkpoint(place).await?;
            }
        }
        Ok(())
    }

    fn take(&mut self, tracker: &mut Tracker, mut page: Page) -> Result<(), Fault> {
        let fetched = page.records.len() as u64;
        if let Some(delta) = &self.api.delta {
            tracker.observe(delta, self.since, &mut page)?;
        }
        let new = page.records.len() as u64;
        self.summary.unchanged += fetched - new;
        if let Some(progress) = &self.options.progress {
            progress(fetched);
        }
        if self.options.dry_run {
            self.summary.records += new;
        } else if new > 0 {
            let output = match &mut self.output {
                Some(output) => output,
                none => none.insert(Output::create(&self.stores.raw, &self.summary.api)?),
            };
            output.append(&page)?;
        }
        Ok(())
    }

    async fn finish(&mut self, Place { walk, tracker }: Place) -> Result<(), Fault> {
        walk.check_total(self.api, tracker.changed)?;
        self.warn_of_doubts(&walk, &tracker);
        let before = self.state.watermark.as_ref().map(|watermark| watermark.value);
        let watermark = self.api.delta.as_ref().map(|delta| tracker.finish(delta, before)).transpose()?.flatten();
        let shown = watermark.as_ref().map(|watermark| watermark.value.into());

        self.commit_output().await?;
        self.state.watermark = watermark;
        self.state.place = None;
        self.state.paging_confirmed = walk.paging_confirmed;
        self.state.finished = Some(jiff::Timestamp::now());
        self.write_state().await?;
        self.summary.watermark = shown;
        Ok(())
    }

    fn warn_of_doubts(&mut self, walk: &Walk, tracker: &Tracker) {
        let warnings = &mut self.summary.warnings;
        if let Some(paging) = &self.api.paging
            && !(walk.paging_confirmed || paging.optional || paging.has_more.is_some() || self.api.total.is_some())
        {
            match &paging.scheme {
                Scheme::NextUrl(field) | Scheme::Cursor { from: field, .. } => {
                    warnings.push(typo_or_optional(field));
                }
                Scheme::Link(relation) => {
                    warnings.push(format!(
                        "no page so far has had a Link header with rel={relation:?}. If the list fits on one, \
                         set `optional = true` in `paging`"
                    ));
                }
                _ => {}
            }
        }
        let Some(delta) = &self.api.delta else { return };
        if tracker.unmarked > 0 {
            let count = tracker.unmarked;
            warnings.push(format!("{count} records have no {}, so a delta may miss changes to them", delta.field));
        }
        if tracker.stale > 0 {
            let count = tracker.stale;
            warnings.push(format!("{count} records are older than was asked for: does the API take `delta.param`?"));
        }
    }

    async fn pause(&mut self, place: &Place) -> Result<Status, Fault> {
        self.checkpoint(place).await?;
        if self.state.place.is_none() {
            let cause = "out of time, and the place cannot be saved, since the API's links hold a credential";
            return Err(Fault::Setup(format!("{cause}: pull it with `silversmith extract`, which has no deadline")));
        }
        Ok(Status::Paused)
    }

    async fn checkpoint(&mut self, place: &Place) -> Result<(), Fault> {
        self.commit_output().await?;
        let place = to_raw_value(place).map_err(|error| Fault::Setup(error.to_string()))?;
        self.state.place = Some(place).filter(|place| !self.client.credentials.show_in(place.get()));
        self.write_state().await
    }

    async fn commit_output(&mut self) -> Result<(), Fault> {
        let Some(output) = self.output.take() else { return Ok(()) };
        // Of two overlapping runs, only one gets past this write, so older records never land on top of newer ones.
        // And once this file is out, the last pull's records may no longer be the latest that were delivered.
        if let Some(watermark) = &mut self.state.watermark {
            watermark.delivered.clear();
        }
        self.write_state().await?;
        let records = output.records;
        let (key, bytes) = output.commit().await?;
        tracing::info!(api = self.summary.api, key, records, bytes, "wrote to raw");
        self.summary.records += records;
        self.summary.bytes += bytes;
        self.summary.files.push(key);
        Ok(())
    }

    async fn write_state(&mut self) -> Result<(), Fault> {
        if self.options.dry_run { Ok(()) } else { self.file.write(&mut self.state).await }
    }
}
