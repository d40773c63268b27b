//! One pull of an API and its children: decides which pages to fetch next, and what to do when one fails.
//!
//! Pages are fetched side by side, but their records are taken one page at a time, in `records`. `commit` writes files
//! and state, and only while no request is under way.

mod commit;
mod family;
mod output;
mod progress;
mod records;
mod state;

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use pipeline::secret::SecretString;
use pipeline::store::Stores;
use pipeline::{Pipeline, describe};

pub use family::Family;
use output::Output;
pub use progress::Reading;
use progress::{List, Progress};
pub use state::State;

use crate::Options;
use crate::digest::Digest;
use crate::error::PullError;
use crate::http::{Client, Grants};
use crate::paging::{Source, Step};
use crate::state_file::StateFile;
use crate::summary::{Pulled, Status};

/// How often one run reads a list again after losing its position.
const MAX_RESTARTS: u8 = 2;
/// One parent whose list fails stops no other, but so many mean that the API is in trouble.
const MAX_FAILED_LISTS: usize = 10;
/// When lists that have failed in so many runs are all that is left, the next run starts a new pull.
const MAX_FAILED_RUNS: u8 = 3;
/// The most work that a crash can undo.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);

/// Gives a summary for each member of the family.
pub async fn pull(family: &Family, pipeline: &Pipeline, grants: &Grants, options: &Options) -> Vec<Pulled> {
    let named = family.members.iter().map(|member| Pulled { api: member.name.clone(), ..Pulled::default() });
    let mut summaries: Vec<Pulled> = named.collect();
    let outcome = async {
        let clients = family.clients(&pipeline.platform, grants, options.deadline).await?;
        let outcome = Pull::open(family, &clients, &pipeline.stores, options, &mut summaries).await?.run().await;
        for (summary, Client { transport, .. }) in summaries.iter_mut().zip(&clients) {
            (summary.requests, summary.retries) = (transport.requests.load(Relaxed), transport.retried.load(Relaxed));
        }
        outcome
    };
    let status = match outcome.await {
        Ok(status) => status,
        Err(PullError::Superseded) => Status::Superseded,
        Err(error) => {
            summaries[0].error = Some(describe(&error));
            Status::Failed
        }
    };
    let culprit = summaries.iter().find(|summary| summary.error.is_some()).map(|summary| summary.api.clone());
    let held_back = culprit.map(|culprit| format!("not finished, since {culprit} failed"));
    let finish = |summary: Pulled| {
        let error = summary.error.clone().or_else(|| held_back.clone()).filter(|_| status == Status::Failed);
        Pulled { status, error, ..summary }
    };
    summaries.into_iter().map(finish).collect()
}

struct Pull<'a> {
    family: &'a Family,
    stores: &'a Stores,
    options: &'a Options,
    /// These three have an entry for each member of the family.
    clients: &'a [Client],
    summaries: &'a mut [Pulled],
    outputs: Vec<Option<Output>>,
    /// The lists that have records in `outputs`, each as its member and key.
    lists_in_outputs: HashSet<(usize, Digest)>,
    secrets: SecretString,
    file: StateFile,
    state: State,
    progress: Progress,
    /// Lists that wait for the next run, each with its member.
    failed: Vec<(usize, List)>,
    /// Why no further page is asked for.
    stop: Option<Stop>,
    last_checkpoint: Instant,
    /// This run has had a page, or been told that a parent is gone.
    has_advanced: bool,
    has_restarted: bool,
    /// A write to raw failed, so `outputs` lack records that the progress counts as taken.
    has_lost_output: bool,
}

enum Stop {
    /// With the member that ran out of time, and what it was waiting for.
    OutOfTime(usize, String),
    Failure,
}

impl<'a> Pull<'a> {
    async fn open(
        family: &'a Family,
        clients: &'a [Client],
        stores: &'a Stores,
        options: &'a Options,
        summaries: &'a mut [Pulled],
    ) -> Result<Self, PullError> {
        let mut file = State::file(&stores.state, family);
        let state = State::read(&mut file, family).await?;
        if state.has_started_over {
            summaries[0].warn("the request has changed since the last pull, so this one starts over".to_owned());
        }
        summaries[0].watermark = state.watermark.as_ref().map(|watermark| watermark.value.into());
        let mut pull = Self {
            family,
            stores,
            options,
            clients,
            summaries,
            outputs: family.members.iter().map(|_| None).collect(),
            lists_in_outputs: HashSet::new(),
            secrets: clients.iter().map(|client| client.credentials.key_material()).collect::<String>().into(),
            file,
            state,
            progress: Progress::new(family),
            failed: Vec::new(),
            stop: None,
            last_checkpoint: Instant::now(),
            has_advanced: false,
            has_restarted: false,
            has_lost_output: false,
        };
        let saved = pull.state.progress.as_deref().filter(|_| !options.probe);
        match saved.map(|saved| Progress::load(saved, &pull.secrets, family)) {
            Some(Some(progress)) => pull.progress = progress,
            Some(None) => {
                pull.summaries[0].warn("started again, since a secret or a child API has changed".to_owned());
                pull.recall_last_pull();
            }
            None => pull.recall_last_pull(),
        }
        Ok(pull)
    }

    async fn run(mut self) -> Result<Status, PullError> {
        loop {
            self.fetch_until_checkpoint().await;
            if self.stop.is_some() || self.progress.waiting().next().is_none() {
                break;
            }
            self.checkpoint().await?;
        }
        match self.stop.take() {
            None if self.failed.is_empty() => return self.finish().await,
            Some(Stop::OutOfTime(..)) if self.failed.is_empty() && self.has_advanced => {
                return self.checkpoint().await.map(|()| Status::Paused);
            }
            Some(Stop::OutOfTime(index, cause)) => {
                self.summaries[index].error.get_or_insert(cause);
            }
            _ => {}
        }
        self.save_after_failure().await?;
        Ok(Status::Failed)
    }

    /// Returns, with no request under way, when there is nothing to fetch or the progress should be saved.
    async fn fetch_until_checkpoint(&mut self) {
        let (family, clients) = (self.family, self.clients);
        let mut running = vec![0; family.members.len()];
        let mut requests = FuturesUnordered::new();
        let mut is_due = false;
        loop {
            while let Some((index, mut list)) = if is_due { None } else { self.next_list(&running) } {
                let mut reading = match list.reading.take().map_or_else(|| self.start_reading(index, &list), Ok) {
                    Ok(reading) => reading,
                    Err(error) => {
                        self.fail(index, list, &error);
                        continue;
                    }
                };
                running[index] += 1;
                requests.push(async move {
                    let parent = list.parent.as_ref().map(|parent| &parent.values);
                    let source = Source { api: &family.members[index].api, client: &clients[index], parent };
                    let page_number = reading.pager.pages() + 1;
                    let step = reading.pager.step(source).await;
                    (index, list, reading, page_number, step)
                });
            }
            let Some((index, list, reading, page_number, step)) = requests.next().await else { return };
            running[index] -= 1;
            self.handle(index, list, reading, page_number, step);
            is_due = self.last_checkpoint.elapsed() >= CHECKPOINT_INTERVAL
                || self.outputs.iter().flatten().any(Output::is_full);
        }
    }

    /// A member waits while its children have plenty to do, so the queues stay short however many parents there are.
    fn next_list(&mut self, running: &[usize]) -> Option<(usize, List)> {
        let (members, queues) = (&self.family.members, &mut self.progress.members);
        let has_room = |index: &usize| queues[*index].waiting.len() < 4 * members[*index].concurrency();
        let index = (0..members.len()).rev().filter(|_| self.stop.is_none()).find(|index| {
            let member = &members[*index];
            !queues[*index].waiting.is_empty()
                && running[*index] < member.concurrency()
                && member.children.iter().all(has_room)
        })?;
        Some((index, queues[index].waiting.pop_front()?))
    }

    fn handle(
        &mut self,
        index: usize,
        mut list: List,
        mut reading: Box<Reading>,
        page_number: u64,
        step: Result<Option<Step>, PullError>,
    ) {
        let (is_resumed, has_page) = (reading.pager.is_resumed(), step.is_ok());
        let outcome = step.and_then(|step| self.take_step(index, &mut list, &mut reading, step));
        list.reading = Some(reading);
        let error = match outcome {
            Ok(true) => return,
            Ok(false) => return self.progress.members[index].waiting.push_front(list),
            Err(error) => error,
        };

        let for_each = self.family.members[index].api.for_each.as_ref();
        let says_gone = matches!((&error, for_each), (PullError::Refused { status, .. }, Some(for_each))
            if for_each.gone.contains(&status.as_u16()));
        let is_worth_restarting = match &error {
            PullError::OutOfTime(_) => {
                let cause = self.locate(index, &list, page_number, &error);
                self.stop.get_or_insert(Stop::OutOfTime(index, cause));
                return self.progress.members[index].waiting.push_front(list);
            }
            _ if says_gone && page_number == 1 => return self.note_gone(index, list),
            // On a later page it may be the cursor that is gone, and only the first page can tell.
            _ if says_gone => list.restarts == 0,
            // A saved cursor may have expired, and APIs say so in every possible way.
            _ if is_resumed && (error.needs_restart() || matches!(error, PullError::Unavailable(_))) => true,
            PullError::LostPosition(_) => {
                self.summaries[index].shifts += u64::from(list.restarts < MAX_RESTARTS);
                list.restarts < MAX_RESTARTS
            }
            _ => false,
        };
        if is_worth_restarting {
            self.summaries[index].warn(format!("started a list again after: {error}"));
            return self.restart(index, list);
        }
        let message = self.locate(index, &list, page_number, &error);
        self.summaries[index].error.get_or_insert(message);
        // The pager has moved past a page whose records may not all have been taken.
        if has_page || error.needs_restart() {
            self.rewind(index, &mut list);
        }
        self.has_lost_output |= matches!(error, PullError::Store(_));
        self.fail(index, list, &error);
    }

    fn restart(&mut self, index: usize, mut list: List) {
        self.has_restarted = true;
        if self.family.has_children() {
            self.rewind(index, &mut list);
        } else {
            // With one list only, all that is not yet in raw can simply be dropped.
            (self.outputs[0], self.progress) = (None, Progress::new(self.family));
            self.progress.members[0].waiting.clear();
            list.reading = None;
        }
        list.restarts += 1;
        self.progress.members[index].waiting.push_front(list);
    }

    fn fail(&mut self, index: usize, mut list: List, error: &PullError) {
        self.summaries[index].error.get_or_insert_with(|| describe(error));
        list.failures = list.failures.saturating_add(1);
        self.failed.push((index, list));
        let concerns_this_list = error.needs_restart() || matches!(error, PullError::Unavailable(_));
        if !concerns_this_list || self.failed.len() >= MAX_FAILED_LISTS {
            self.stop = Some(Stop::Failure);
        }
    }

    /// Says where an error happened by the configured URL, less its query, and never by a link that the server gave.
    fn locate(&self, index: usize, list: &List, page_number: u64, error: &PullError) -> String {
        let url = &self.family.members[index].api.url;
        let address = url.origin().ascii_serialization() + &url.path().replace("%7B", "{").replace("%7D", "}");
        let parent = list.parent.as_ref().map(|parent| format!(" for {}", serde_json::json!(parent.values)));
        format!("{address}{}, page {page_number}: {}", parent.unwrap_or_default(), describe(error))
    }
}
