//! No input panics, no result depends on the chunk size, and whatever is accepted is strict JSON that reads back the same.

#![no_main]

use std::io;
use std::num::NonZero;
use std::sync::LazyLock;

use serde::de::IgnoredAny;
use engine::{Captures, Files, Job, Outcome, Output, Reading, Reason, Reject, Silver, Sinks, Tuning};
use pipeline::config::{Config, Dataset, Overrides};

const DATASETS: &str = r#"
limits = { depth = 40, record_bytes = 600 }
datasets.plain = {}
datasets.by_record = { reject = "record" }
datasets.lines = { silver = "lines" }
datasets.envelope = { records = "$.a[*]" }
datasets.deep = { records = "$[*].a[0]", reject = "record", silver = "lines" }
datasets.keyed = { records = "$.*" }
datasets.below = { records = "$.a[*].b", reject = "record" }
datasets.named = { records = "$.a[*]", names = "$.b" }
datasets.header = { records = "$", names = "first", reject = "record" }
datasets.strict = { repairs = ["comment"], reject = "record" }
datasets.latin = { encoding = "windows-1252" }
datasets.rows = { reject = "record" }
tables.plain = { dataset = "plain" }
tables.by_record = { dataset = "by_record", for = "database" }
tables.lines = { dataset = "lines", null = "1" }
tables.envelope = { dataset = "envelope" }
tables.keyed = { dataset = "keyed" }
tables.below = { dataset = "below", columns = { all = "$", c = { envelope = "$.c" }, d = { envelope = "$.a[*].d" } } }
tables.named = { dataset = "named" }
tables.header = { dataset = "header" }
tables.rows = { dataset = "rows", columns = { a = "$.a[*][*]", b = "$.b[-1]", all = "$" } }
"#;

struct Memory;

impl Files for Memory {
    fn read(&self, _: &str) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}

impl Sinks for Memory {
    type Writer = Vec<u8>;

    fn create(&self, _: Output) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

static CONFIG: LazyLock<Config> =
    LazyLock::new(|| Config::parse("fuzz", DATASETS.as_bytes(), &Overrides::default(), &Memory).unwrap());

/// Rewritten silver, if any, and the tables; or the reason for refusing.
type Verdict = Result<(Option<Vec<u8>>, Vec<Vec<u8>>), Reason>;

fn run(dataset: &Dataset, reading: &Reading, input: &[u8], chunk_bytes: usize) -> Verdict {
    let (captures, tuning) = (Captures::default(), Tuning { chunk_bytes, threads: NonZero::new(1) });
    match (Job { reading, tuning, ..dataset.job(&captures) }).run(input, &Memory).unwrap() {
        Outcome::Rejected(report) => Err(report.reason),
        Outcome::Accepted(accepted) => match accepted.silver.unwrap() {
            Silver::SameAsInput => Ok((None, accepted.tables)),
            Silver::Written(silver) => Ok((Some(silver), accepted.tables)),
        },
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, input @ ..] = data else { return };
    let dataset = &CONFIG.datasets[usize::from(*choice) % CONFIG.datasets.len()];
    let verdict = run(dataset, &dataset.reading, input, 1 << 16);
    if engine::Compression::of(input).is_some() {
        return;
    }
    let chunked = run(dataset, &dataset.reading, input, 1 + usize::from(*choice) / 8);
    // Past the size limit, the limit or a fault inside the record may be met first.
    assert!(verdict == chunked || verdict.is_err() && chunked == Err(Reason::Limit), "{verdict:?} {chunked:?}");

    let Ok((rewritten, tables)) = verdict else { return };
    let silver = rewritten.as_deref().unwrap_or(input);
    let text = str::from_utf8(silver).unwrap();
    if serde_json::from_str::<IgnoredAny>(text).is_err() {
        text.lines().for_each(|line| _ = serde_json::from_str::<IgnoredAny>(line).unwrap());
    }
    let names = dataset.reading.names.clone();
    let reading = Reading { records: dataset.silver_records(), names, reject: Reject::File, ..Reading::default() };
    assert_eq!(run(dataset, &reading, silver, 1 << 16), Ok((None, tables)));
});
