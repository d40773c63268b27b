//! The configuration and options of the last `run`, kept with its output.
//!
//! Without them, `replay` would take files out of error with no schema, and `merge` would rewrite CSVs in another form.

use pipeline::config::Overrides;
use pipeline::config_source::ConfigSource;
use pipeline::document::{self, Document};
use pipeline::store::{Condition, Location, Stores};
use serde::{Deserialize, Serialize};

use crate::exit::Failure;
use crate::render::shell_word;

const KEY: &str = "run-options.json";

#[derive(Serialize, Deserialize)]
pub struct LastRun {
    configuration: Option<Configuration>,
    /// Each option's name and value.
    options: Vec<(String, String)>,
}

impl Document for LastRun {}

/// Whether a command can do without the schema that the last run was given.
#[derive(Clone, Copy, PartialEq)]
pub enum LastSchema {
    Needed,
    /// It judges no record, so a schema that is gone or broken matters only if tables take their columns from it.
    IfUsable,
}

#[derive(Serialize, Deserialize)]
struct Configuration {
    /// An absolute path, or a URL.
    place: String,
    /// Whether a flag or variable named the configuration, as opposed to its being found in the current folder.
    named: bool,
}

pub async fn keep(
    stores: &Stores,
    origin: &ConfigSource,
    is_named: bool,
    overrides: &Overrides,
) -> Result<(), Failure> {
    let configuration = absolute(origin)?.map(|place| Configuration { place, named: is_named });
    let last = LastRun { configuration, options: options(overrides) };
    if last.configuration.is_none() && last.options.is_empty() {
        return forget(stores).await;
    }
    document::write(&*stores.state, KEY, &last, Condition::Any).await?;
    Ok(())
}

pub async fn forget(stores: &Stores) -> Result<(), Failure> {
    if is_output_of_run(stores) && stores.state.head(KEY).await?.is_some() {
        stores.state.delete(KEY, None).await?;
    }
    Ok(())
}

pub async fn recall(stores: &Stores) -> Result<Option<LastRun>, Failure> {
    if !is_output_of_run(stores) {
        return Ok(None);
    }
    Ok(document::read(&*stores.state, KEY).await?.map(|(_, last)| last))
}

impl LastRun {
    pub fn without_schema(mut self) -> Self {
        self.options.retain(|(name, _)| name != "schema");
        self
    }

    /// The options that `given` lacks, as they would be typed.
    pub fn options_beyond(&self, given: &Overrides) -> Vec<String> {
        self.lacking_in(given).iter().map(|(name, value)| format!("--{name} {}", shell_word(value))).collect()
    }

    fn lacking_in(&self, given: &Overrides) -> Vec<(String, String)> {
        let taken = options(given);
        self.options.iter().filter(|(name, _)| taken.iter().all(|(other, _)| other != name)).cloned().collect()
    }

    /// Fills in what a command leaves open. Returns the options that it added, as they would be typed.
    pub fn complete(
        &self,
        origin: &mut ConfigSource,
        is_named: bool,
        given: &mut Overrides,
    ) -> Result<Vec<String>, Failure> {
        let mut added = Vec::new();
        // A file found in the current folder stands in for one that was found so, since its project may have moved.
        if let Some(Configuration { place, named }) = &self.configuration
            && !is_named
            && (*named || origin.file.is_none())
            && absolute(origin)?.as_ref() != Some(place)
        {
            added.push(format!("--config {}", shell_word(place)));
            *origin = ConfigSource::find(Some(place), origin.platform.clone())?;
        }
        added.extend(self.options_beyond(given));
        for (name, value) in self.lacking_in(given) {
            match name.as_str() {
                "schema" => given.schema = Some(value),
                "encoding" => given.encoding = Some(value),
                "records" => given.records = Some(value),
                "delimiter" => given.delimiter = Some(value),
                "for" => given.audience = Some(value.parse()?),
                "column" => given.columns.push(crate::flags::column(&value)?),
                _ => return Err(format!("{KEY} has the option {name:?}, which this version does not know").into()),
            }
        }
        Ok(added)
    }
}

/// A configuration that moves silver elsewhere may still leave state in `data`, where a `run` on other files wrote.
fn is_output_of_run(stores: &Stores) -> bool {
    let beside =
        |location: &Location, name| Some(location.to_string().trim_end_matches('/').strip_suffix(name)?.to_owned());
    beside(stores.state.location(), "state").is_some_and(|out| Some(out) == beside(stores.silver.location(), "silver"))
}

fn absolute(origin: &ConfigSource) -> Result<Option<String>, Failure> {
    let Some(file) = &origin.file else { return Ok(None) };
    Ok(Some(match &origin.base {
        Location::Folder(folder) => std::path::absolute(folder.join(file))?.to_string_lossy().into_owned(),
        bucket => bucket.describe(file),
    }))
}

fn options(overrides: &Overrides) -> Vec<(String, String)> {
    let Overrides { schema, encoding, records, columns, delimiter, audience, format: _ } = overrides.clone();
    let audience = audience.map(|audience| audience.as_str().to_owned());
    let single =
        [("schema", schema), ("encoding", encoding), ("records", records), ("delimiter", delimiter), ("for", audience)];
    let columns = columns.into_iter().map(|(name, source)| ("column", Some(format!("{name}={source}"))));
    single.into_iter().chain(columns).filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
