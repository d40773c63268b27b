//! `silversmith check`: tests the configuration, its schemas and its storage, and changes nothing.

use std::sync::Arc;

use engine::infer::{ColumnCheck, EmptyColumn, Observe};
use engine::{Discard, Job, Outcome, Reading};
use futures::future::join_all;
use futures::stream::{StreamExt, TryStreamExt};
use pipeline::config::{Config, Dataset, Overrides, Route};
use pipeline::config_source;
use pipeline::store::{Input, Location, Store, Stores};
use pipeline::{Pipeline, Provenance, describe};

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::findings::Findings;
use crate::flags::Out;
use crate::hints;
use crate::render::count;

pub const EXAMPLES: &str = "Examples:
  silversmith check
  silversmith check --config s3://my-config-bucket/silversmith.toml --json";

/// How much is read in search of a record that fills a column.
const MOST_FILES: usize = 2000;
const MOST_BYTES: u64 = 256 << 20;
const MOST_LEFTOVER_LOOKS: usize = 100;
const FETCHED_BYTES: u64 = 1 << 20;
const FETCHES_AT_ONCE: usize = 16;

/// Test the configuration, schemas and access, and change nothing
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    out: Out,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let mut findings = Findings::default();
    let progress = context.progress("Checking");
    if let Err(failure) = examine(&args, context, &mut findings).await {
        findings.error("configuration", describe(&*failure));
    }
    drop(progress);
    context.print(&findings, |out| findings.describe(out))?;
    Ok(findings.status())
}

/// Fails only for what leaves nothing more to test.
async fn examine(args: &Args, context: &Context, findings: &mut Findings) -> Result<(), Failure> {
    let origin = context.origin()?;
    let config = match origin.config(&Overrides::default()) {
        Ok(config) => Arc::new(config),
        Err(config_source::Error::Invalid(error)) => {
            error.to_string().lines().for_each(|problem| findings.error("configuration", problem));
            return Ok(());
        }
        Err(error) => return Err(error.into()),
    };
    match origin.file {
        Some(_) => {
            let (datasets, tables) = (config.datasets.len() as u64, config.tables().count() as u64);
            findings
                .ok("configuration", format!("{origin}, {}, {}", count(datasets, "dataset"), count(tables, "table")));
        }
        None => findings.warn("configuration", "there is none, so the defaults apply; `silversmith init` writes one"),
    }
    check_datasets(&config, findings);

    let stores = args.out.stores(&origin, &config)?;
    let expects_raw = config.apis.is_empty() && super::sweep::is_raw_chosen(&origin, &stores);
    if check_storage(&stores, config.keep_raw, expects_raw, findings).await {
        for dataset in &config.datasets {
            let columns = check_columns(&config, dataset, &stores, findings).await;
            if let Err(failure) = columns.and(check_leftovers(dataset, &stores, findings).await) {
                findings.error(format!("dataset {}", dataset.name), describe(&*failure));
            }
        }
    }
    // Overlapping locations were reported above.
    if let Ok(pipeline) = Pipeline::new(config, stores, crate::context::platform()) {
        super::extract::check(&pipeline, findings).await;
        super::load::check(&pipeline, findings).await;
    }
    Ok(())
}

fn check_datasets(config: &Config, findings: &mut Findings) {
    for (index, dataset) in config.datasets.iter().enumerate() {
        let subject = format!("dataset {}", dataset.name);
        let hides = |earlier: &&Arc<Dataset>| {
            let earlier = earlier.pattern.to_string();
            let folder = earlier.strip_suffix("**");
            earlier == dataset.pattern.to_string()
                || folder.is_some_and(|start| dataset.pattern.literal_prefix().starts_with(start))
        };
        if let Some(earlier) = config.datasets[..index].iter().find(hides) {
            findings.warn(&subject, format!("gets no file, since {} comes first and matches them all", earlier.name));
        }
        check_schema(&subject, dataset, findings);
    }
}

fn check_schema(subject: &str, dataset: &Dataset, findings: &mut Findings) {
    let typos = hints::schema_typos(dataset);
    if typos.is_empty() && dataset.schema.is_some() {
        findings.ok(subject, "its schema is valid");
    }
    typos.iter().for_each(|typo| findings.warn(subject, typo));
}

/// A table that gained `merge` keeps the CSVs that it had for each file, and whoever reads all of csv gets rows twice.
async fn check_leftovers(dataset: &Dataset, stores: &Stores, findings: &mut Findings) -> Result<(), Failure> {
    for table in dataset.tables.iter().filter(|table| table.merge.is_some()) {
        let folder = format!("{}/", table.name);
        let fits = |key: &str| dataset.pattern.captures(key).is_some();
        let is_per_file =
            |key: &str| key.strip_prefix(&folder).and_then(|key| key.strip_suffix(".csv")).is_some_and(fits);
        let mut listing = stores.csv.list(&folder).take(MOST_LEFTOVER_LOOKS);
        while let Some(object) = listing.try_next().await? {
            if is_per_file(&object.key)
                && stores.csv.head(&object.key).await?.is_some_and(|csv| !merge::is_merged(&csv))
            {
                let place = stores.csv.location().describe(&object.key);
                let message =
                    format!("{place} and its like date from before `merge`, and are not kept up; delete them");
                findings.warn(format!("table {}", table.name), message);
                break;
            }
        }
    }
    Ok(())
}

/// Whether every location can be reached.
async fn check_storage(stores: &Stores, keep_raw: bool, expects_raw: bool, findings: &mut Findings) -> bool {
    let named = stores.named();
    let results = join_all(named.iter().map(|(_, store)| store.check_access())).await;
    for ((name, store), result) in named.iter().zip(&results) {
        match (result, store.location()) {
            (Err(error), _) => findings.error(name, describe(error)),
            (Ok(()), place @ Location::Folder(path)) if expects_raw && *name == "raw" && !path.exists() => {
                findings.warn(name, format!("{place} does not exist yet, and `sync` fails until it does"));
            }
            (Ok(()), place @ Location::Folder(path)) if !path.exists() => {
                findings.ok(name, format!("{place} does not exist yet, and can be created"));
            }
            (Ok(()), place) => findings.ok(name, place),
        }
    }
    if results.iter().all(Result::is_ok)
        && !keep_raw
        && let Err(error) = stores.raw.check_conditions(&*stores.state).await
    {
        findings.error("raw", describe(&error));
    }
    stores.overlaps().iter().for_each(|overlap| findings.error("storage", overlap));
    results.iter().all(Result::is_ok)
}

/// Reads a dataset's files until each named column has been filled.
struct Search<'a> {
    dataset: &'a Dataset,
    columns: ColumnCheck<'a>,
    files: u64,
    bytes: u64,
}

async fn check_columns(
    config: &Config,
    dataset: &Dataset,
    stores: &Stores,
    findings: &mut Findings,
) -> Result<(), Failure> {
    let columns = ColumnCheck::new(dataset.tables.iter().map(|table| &*table.definition));
    let mut search = Search { dataset, columns, files: 0, bytes: 0 };
    search
        .read(config, &stores.silver, |input| Ok(Provenance::of_silver(&input.object)?.silver_reading(dataset)))
        .await?;
    search.read(config, &stores.raw, |_| Ok(dataset.reading.clone())).await?;

    let Search { columns, files, .. } = search;
    let searched = format!("{} of {}", count(columns.records(), "record"), count(files, "file"));
    for table in columns.tables() {
        let (subject, empty) = (format!("table {}", table.name), columns.empty_columns(table));
        if columns.records() == 0 {
            findings.ok(&subject, "there are no records yet to test its columns on");
        } else if empty.is_empty() {
            findings.ok(&subject, "every column is filled by some record");
        }
        for EmptyColumn { name, path, likely_meant } in empty {
            let advice = likely_meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            findings.warn(&subject, format!("the column {name} ({path}) is empty in {searched}{advice}"));
        }
    }
    Ok(())
}

impl Search<'_> {
    fn is_over(&self) -> bool {
        self.bytes >= MOST_BYTES || self.columns.is_complete()
    }

    async fn read(
        &mut self,
        config: &Config,
        store: &Arc<dyn Store>,
        reading: impl Fn(&Input) -> Result<Reading, Failure>,
    ) -> Result<(), Failure> {
        let dataset = self.dataset;
        let own_files = store.list(dataset.pattern.literal_prefix()).try_filter_map(|object| {
            std::future::ready(Ok(match config.route(&object.key) {
                Route::Dataset(taker, captures) if taker.name == dataset.name => Some((object.key, captures)),
                _ => None,
            }))
        });
        let fetch = |(key, captures): (String, _)| async move {
            Ok((Input::fetch(store, &key, FETCHED_BYTES).await?, captures))
        };
        let mut files = own_files.take(MOST_FILES).map_ok(fetch).try_buffered(FETCHES_AT_ONCE).boxed_local();
        while !self.is_over()
            && let Some((input, captures)) = files.try_next().await?
        {
            let Some(input) = input else { continue };
            let reading = reading(&input)?;
            let job = Job::new().reading(&reading).captures(&captures).observe(Observe::Fields);
            let job = job.tables(self.columns.tables().iter().copied());
            self.bytes += input.object.size;
            if let Outcome::Accepted(accepted) = tokio::task::block_in_place(|| job.run(&input, &Discard))? {
                self.files += 1;
                self.columns.add(&accepted.unfilled, accepted.shapes);
            }
        }
        Ok(())
    }
}
