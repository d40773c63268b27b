//! Reads `init`'s samples, on all cores, and notes what they suggest.

use std::num::NonZero;
use std::sync::Arc;

use engine::infer::{Observe, Shapes};
use engine::{Discard, Job, Outcome, Reason, Records, Report, Step};
use futures::stream::{self, StreamExt, TryStreamExt};
use pipeline::Pipeline;
use pipeline::config::{Config, Overrides};
use pipeline::store::{Input, Location, Readers};
use serde::Serialize;

use super::outliers::FilesByFields;
use super::syntax::{literal_pattern, toml_string};
use super::{Args, CONFIG_FILE, OneFile, SHOWN, and_more};
use crate::commands::run::DEFAULT_OUT;
use crate::context::{Context, platform};
use crate::diagnostic::one_line;
use crate::exit::Failure;
use crate::hints;
use crate::render::{count, shell_word};

/// The `records` of a file that is keyed by id.
const EACH_MEMBER: &str = "$.*";
/// How many files are read at once from a bucket, where most of the time is spent waiting.
const REMOTE_FILES: usize = 16;

pub struct Samples {
    pub shapes: Shapes,
    /// The `records` setting that they were read with.
    pub records: Option<String>,
    /// The paths of the fields around the records of the first sample.
    pub envelope: Vec<String>,
    pub files: u64,
    pub skipped: Vec<Skipped>,
    /// Who may read all of them.
    pub readers: Readers,
    by_fields: FilesByFields,
    /// Whether the first sample's lines are arrays, in words.
    lines_hint: Option<String>,
    /// Where the records seem to be in the first file that is too large to be one record.
    inside_large_file: Option<String>,
}

#[derive(Serialize)]
pub struct Skipped {
    key: String,
    #[serde(flatten)]
    report: Report,
}

impl Skipped {
    pub fn describe(&self) -> String {
        format!("{}: {}", self.key, self.report.errors.first().map(one_line).unwrap_or_default())
    }
}

impl Samples {
    /// Fails if there is no record to learn from.
    pub async fn read(args: &Args, ignore: &[String], context: &Context) -> Result<Self, Failure> {
        let mut samples = Self::read_at(args.reading.records.clone(), args, ignore, context).await?;
        // Reading members as records leaves nothing out, so it needs no asking.
        if samples.records.is_none() && samples.are_keyed() {
            let members = Self::read_at(Some(EACH_MEMBER.into()), args, ignore, context).await?;
            if members.files >= samples.files.max(1) {
                samples = members;
            }
        }
        if samples.shapes.count() == 0 {
            let cause = samples.skipped.first().map(|skipped| format!("; {}", skipped.describe())).unwrap_or_default();
            let advice = samples.inside_large_file.map(|path| format!("\ntry --records {}", shell_word(&path)));
            return Err(
                format!("no record could be read from {}{cause}{}", args.samples, advice.unwrap_or_default()).into()
            );
        }
        samples.shapes.records.settle();
        samples.shapes.groups.values_mut().for_each(|group| group.settle());
        Ok(samples)
    }

    fn are_keyed(&self) -> bool {
        match self.files {
            0 => self.inside_large_file.as_deref() == Some(EACH_MEMBER),
            _ => self.is_one_record_a_file() && self.shapes.records.is_keyed(),
        }
    }

    fn is_one_record_a_file(&self) -> bool {
        self.shapes.records.count() == self.files && self.shapes.groups.is_empty()
    }

    async fn read_at(
        records: Option<String>,
        args: &Args,
        ignore: &[String],
        context: &Context,
    ) -> Result<Self, Failure> {
        let ignore: Vec<String> = ignore.iter().map(|pattern| toml_string(pattern)).collect();
        let settings = format!("storage.ignore = [{}]", ignore.join(", "));
        let overrides = Overrides { records: records.clone(), ..args.reading.overrides() };
        let config = Arc::new(Config::parse(CONFIG_FILE, settings.as_bytes(), &overrides, &OneFile(""))?);
        let dataset = Arc::clone(&config.datasets[0]);

        // The samples are exactly the files that `run` would take. Their order decides that of the columns.
        let pipeline = Pipeline::for_run(config, &args.samples, &Location::parse(DEFAULT_OUT)?, platform()).await?;
        let (raw, mut objects) = pipeline.input_files().await?;
        objects.retain(|object| !object.key.ends_with('/'));
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let at_once = if raw.capabilities().is_remote { REMOTE_FILES } else { 2 * cores };
        let read = |object| {
            let (input, dataset, split_by) =
                (Input::streamed(&raw, object), Arc::clone(&dataset), args.split_by.clone());
            tokio::task::spawn_blocking(move || {
                if let Some(report) = &input.object.refusal {
                    return (Ok(Outcome::Rejected(Report::clone(report))), input);
                }
                let observe = split_by.as_ref().map_or(Observe::Values, Observe::ValuesBy);
                (Job::new().reading(&dataset.reading).observe(observe).run(&input, &Discard), input)
            })
        };
        let mut outcomes = stream::iter(objects).map(read).buffered(at_once);

        let progress = context.progress("Reading samples");
        let mut samples = Self {
            shapes: Shapes::default(),
            records,
            envelope: Vec::new(),
            files: 0,
            skipped: Vec::new(),
            readers: Readers::Anyone,
            by_fields: FilesByFields::default(),
            lines_hint: None,
            inside_large_file: None,
        };
        while let Some((outcome, input)) = outcomes.try_next().await? {
            let (key, reading) = (&input.object.key, &dataset.reading);
            match outcome? {
                Outcome::Accepted(accepted) => {
                    if samples.files == 0 {
                        let peek = || hints::about_lines_of_arrays(key, reading, &input, &accepted.stats);
                        samples.lines_hint = tokio::task::block_in_place(peek);
                        samples.envelope = tokio::task::block_in_place(|| envelope_fields(args, &input))?;
                    }
                    samples.files += 1;
                    samples.readers = samples.readers.and(input.object.readers);
                    samples.by_fields.add(key, &accepted.shapes.records);
                    samples.shapes.absorb(&accepted.shapes);
                }
                Outcome::Rejected(report) => {
                    if report.reason == Reason::Limit
                        && input.object.refusal.is_none()
                        && samples.records.is_none()
                        && samples.inside_large_file.is_none()
                    {
                        let path = tokio::task::block_in_place(|| engine::locate_records(reading, &input))?;
                        samples.inside_large_file = path.map(|path| path.to_string());
                    }
                    samples.skipped.push(Skipped { key: key.clone(), report });
                }
            }
            progress.inc(1);
        }
        Ok(samples)
    }

    pub fn warnings(&self) -> Vec<String> {
        const AGAIN: &str = "delete both files and init again with";
        let mut warnings = Vec::from_iter(self.lines_hint.clone());
        let enveloped = || {
            let is_plausible = self.records.is_none() && self.is_one_record_a_file();
            Some(self.shapes.records.enveloped_records().filter(|_| is_plausible)?.to_string())
        };
        if let Some(path) = self.inside_large_file.clone().or_else(enveloped) {
            warnings.push(format!(
                "each file is one record; if it is an envelope, {AGAIN} --records {}",
                shell_word(&path)
            ));
        }
        let outliers = self.by_fields.outliers();
        if !outliers.is_empty() {
            let flags =
                outliers.iter().take(SHOWN).map(|key| format!(" --ignore {}", shell_word(&literal_pattern(key))));
            let (files, flags) =
                (count(outliers.len() as u64, "file"), flags.collect::<String>() + &and_more(outliers.len()));
            warnings.push(format!("the usual fields are absent from {files}; to leave such out, {AGAIN}{flags}"));
        }
        if self.shapes.is_cut_short() {
            warnings
                .push("the samples have too many different fields to name them all; the rest go into _extra".into());
        }
        warnings
    }
}

/// Reads `input` again with each document as one record, to see what `--records` leaves out. A document that is too
/// large for that gives nothing.
fn envelope_fields(args: &Args, input: &Input) -> Result<Vec<String>, Failure> {
    let Some(Records::At(path)) = args.reading.records.as_deref().map(Records::at).transpose()? else {
        return Ok(Vec::new());
    };
    if !path.steps().iter().any(|step| matches!(step, Step::Name(_))) {
        return Ok(Vec::new());
    }
    let overrides = Overrides { records: Some("$".into()), ..args.reading.overrides() };
    let config = Config::parse(CONFIG_FILE, b"", &overrides, &OneFile(""))?;
    Ok(match Job::new().reading(&config.datasets[0].reading).observe(Observe::Fields).run(input, &Discard)? {
        Outcome::Accepted(whole) => whole.shapes.records.fields_around(&path).iter().map(ToString::to_string).collect(),
        Outcome::Rejected(_) => Vec::new(),
    })
}
