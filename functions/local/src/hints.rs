//! What is valid, and yet probably not what was meant.

use std::io::Read;

use engine::infer::Observe;
use engine::{Discard, Job, Kind, Outcome, Reading, Reason, Records, Report, Source, Stats};
use futures::TryStreamExt;
use pipeline::Pipeline;
use pipeline::config::{Dataset, Route};
use pipeline::store::Input;

use crate::render::shell_word;

/// How much of a file tells whether its lines are arrays.
const PEEKED_BYTES: usize = 32 << 10;
/// Records that are larger on average are no single cells, and their files are not looked at again.
const BYTES_PER_CELL: u64 = 64;

/// The keywords of a dataset's schema that check nothing: misspelt, or ignored by its draft.
pub fn schema_typos(dataset: &Dataset) -> Vec<String> {
    let mut typos = Vec::new();
    for typo in dataset.schema.iter().flat_map(|schema| schema.suspicious_keywords()) {
        let place = if typo.pointer.is_empty() { "the root" } else { &typo.pointer };
        let (keyword, advice) = (&typo.keyword, &typo.advice);
        typos.push(format!("{keyword:?} at {place} of its schema {advice}"));
    }
    typos
}

pub fn about_schemas<'a>(datasets: impl IntoIterator<Item = &'a Dataset>) -> Vec<String> {
    let named = |dataset: &'a Dataset| {
        schema_typos(dataset).into_iter().map(move |typo| format!("dataset {}: {typo}", dataset.name))
    };
    datasets.into_iter().flat_map(named).collect()
}

/// JSON Lines of arrays, such as `[1, "a"]`, are mostly meant as rows, but by default each element is a record.
pub fn about_lines_of_arrays(name: &str, reading: &Reading, source: &dyn Source, stats: &Stats) -> Option<String> {
    if reading.records != Records::Elements || !could_be_cells(stats) {
        return None;
    }
    let mut start = Vec::new();
    source.open().ok()?.take(PEEKED_BYTES as u64).read_to_end(&mut start).ok()?;
    if start.len() == PEEKED_BYTES {
        start.truncate(start.iter().rposition(|&byte| byte == b'\n')?);
    }
    let whole_documents = Reading { records: Records::at("$").ok()?, ..reading.clone() };
    let mut rows = 0;
    // A start that cannot be read alone gives no hint, and that is all.
    let _ = engine::for_each_record(&whole_documents, &start[..], |document| {
        let is_row = document.kind() == Kind::Array && document.elements().any(|cell| cell.kind() != Kind::Object);
        rows += u32::from(is_row);
    });
    (rows > 1).then(|| {
        format!(
            "the lines of {name} are arrays, and each element became a record; \
             for a record a line, give --records '$', with columns such as 'id=$[0]'"
        )
    })
}

/// A file that was read as one record, or rejected as too large for one, may be an envelope around the real records.
pub fn about_envelope(
    reading: &Reading,
    source: &dyn Source,
    stats: &Stats,
    report: Option<&Report>,
) -> Option<String> {
    let path = match report {
        _ if reading.records != Records::Elements => return None,
        Some(report) if report.reason == Reason::Limit => engine::locate_records(reading, source).ok()??,
        None if stats.records == 1 => {
            let outcome = Job::new().reading(reading).observe(Observe::Fields).run(source, &Discard).ok()?;
            let Outcome::Accepted(accepted) = outcome else { return None };
            accepted.shapes.records.enveloped_records()?
        }
        _ => return None,
    };
    Some(format!("the file is one record; if it is an envelope, give --records {}", shell_word(&path.to_string())))
}

/// As [`about_lines_of_arrays`], for the first file that a pipeline reads without moving it.
pub async fn about_first_input(pipeline: &Pipeline, stats: &Stats) -> Option<String> {
    if !could_be_cells(stats) {
        return None;
    }
    let mut objects = pipeline.inputs();
    while let Some(object) = objects.try_next().await.ok()? {
        if let Route::Dataset(dataset, _) = pipeline.config.route(&object.key) {
            let input = Input::streamed(&pipeline.stores.raw, object);
            let peek = || about_lines_of_arrays(&input.object.key, &dataset.reading, &input, stats);
            return tokio::task::block_in_place(peek);
        }
    }
    None
}

fn could_be_cells(stats: &Stats) -> bool {
    stats.records > 1 && stats.bytes / stats.records <= BYTES_PER_CELL
}
