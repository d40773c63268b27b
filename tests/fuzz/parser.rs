//! No input panics, no result depends on the chunk size, and whatever is accepted is strict JSON that reads back the same.

#![no_main]

use std::io;
use std::num::NonZero;
use std::sync::LazyLock;

use serde::de::IgnoredAny;
use engine::{Audience, Captures, Document, Files, Job, Outcome, Output, Reading, Reason, Reject, Silver, Sinks, Table, Tuning};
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
datasets.filtered = { reject = "record" }
datasets.nested = { reject = "record" }
datasets.typed = { reject = "record", fields = { "$.a" = { type = "decimal" }, "$.b" = { null_if = ["", 0] }, "$.c" = { drop = true } } }
datasets.packed = { reject = "record" }
tables.plain = { dataset = "plain" }
tables.by_record = { dataset = "by_record", for = "database" }
tables.lines = { dataset = "lines", null = "1" }
tables.envelope = { dataset = "envelope" }
tables.keyed = { dataset = "keyed" }
tables.below = { dataset = "below", columns = { all = "$", c = { envelope = "$.c" }, d = { envelope = "$.a[*].d" } } }
tables.named = { dataset = "named" }
tables.header = { dataset = "header" }
tables.rows = { dataset = "rows", columns = { a = "$.a[*][*]", b = "$.b[-1]", all = "$" } }
tables.some = { dataset = "filtered", where = "$.b > 0 && !($.c == 'x') || $.a[0]" }
tables.picked = { dataset = "filtered", columns = { one = "$.a[?@.b == 1].c", key = "$.b.*~", value = "$.b.*" } }
tables.nested = { dataset = "nested", schema = "schema.json", nested = true, mismatch = "extra" }
tables.typed = { dataset = "typed" }
tables.parquet = { dataset = "packed", format = "parquet", columns = { a = "$.a[*]", b = { path = "$.b", type = "double" } } }
tables.text = { dataset = "packed", columns = { all = "$" }, for = "database" }
"#;
const SCHEMA: &str = r#"{"properties": {
    "a": {"type": "array", "items": {"type": "object", "properties": {"b": {"type": "array"}, "c": {"type": "string"}}}},
    "b": {"type": "integer"},
    "c": {"type": "object", "additionalProperties": {"type": "number"}}
}}"#;

struct Memory;

impl Files for Memory {
    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        if path == "schema.json" { Ok(SCHEMA.into()) } else { Err(io::ErrorKind::NotFound.into()) }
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

/// A string that serde_json reads has the same text here, also after a round through CSV.
fn compare_string(input: &[u8]) {
    let Ok(expected) = serde_json::from_slice::<String>(input) else { return };
    let record = [b"{\"s\":", input, b"}"].concat();
    assert_eq!(Document::parse(record.clone()).unwrap().root().get("s").unwrap().as_str().unwrap(), expected);
    let mut table = Table::new("t", None).unwrap();
    table.audience = Audience::Database;
    let csv = Job::new().table(&table).run(&record[..], &Memory).unwrap().into_result().unwrap().tables.remove(0);
    let cell = str::from_utf8(&csv[2..csv.len() - 1]).unwrap();
    assert!(cell == format!("\"{}\"", expected.replace('"', "\"\"")) || cell == expected && !cell.contains(['"', ',', '\n']));
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, input @ ..] = data else { return };
    compare_string(input);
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
