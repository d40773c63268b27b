//! Each limit holds at its edge. That refusals are quick and small is measured in the benchmark.

use engine::{Reason, Tuning};

use crate::harness::{Setup, gzip};

fn limited(limit: &str, rest: &str) -> Setup {
    Setup::new(&format!("[limits]\n{limit}\n{rest}"))
}

#[test]
fn nesting() {
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    let setup = Setup::with_schema(r##"{"properties": {"a": {"$ref": "#"}}}"##, "");
    setup.run_tuned(nested(256).as_bytes(), Tuning::default()).unwrap();
    assert!(setup.reject(nested(257), Reason::Limit).message.contains("limits.depth"));
    setup.reject("[(".repeat(5000), Reason::Limit);
}

#[test]
fn one_record_s_size() {
    let setup = limited("record_bytes = 100", "");
    let record = |bytes: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8));
    setup.accept(format!("[{}{}]", " ".repeat(500), vec![record(100); 9].join(",")));
    assert!(setup.reject(record(101), Reason::Limit).message.contains("`records`"));
    assert_eq!(setup.reject(format!("[1,\n\"{}", "x".repeat(900)), Reason::Limit).line, Some(2));
    setup.reject(format!("[1, /* {}", "x".repeat(900)), Reason::Limit);
    let by_record = limited("record_bytes = 100", "[datasets.d]\nreject = 'record'");
    assert_eq!(by_record.accept(format!("[1]\n[{}]\n", vec![record(50); 9].join(","))).stats.records, 10);
}

#[test]
fn columns() {
    let keys = |count| (0..count).map(|key| format!("{{\"k{key}\": 1}}\n")).collect::<String>();
    limited("columns = 20", "").accept(keys(20));
    assert!(limited("columns = 20", "").reject(keys(21), Reason::Limit).message.contains("limits.columns"));
    Setup::new("").reject(format!("{{\"{}\": 1}}", "k".repeat(5000)), Reason::Limit);
}

#[test]
fn rows_from_one_record() {
    let setup = limited("rows_per_record = 3", "[tables.t]\ncolumns = { a = '$.a[*]' }");
    setup.accept("{\"a\": [1, 2, 3]}\n{\"a\": [1, 2, 3]}");
    assert!(setup.reject("{\"a\": [1, 2, 3, 4]}", Reason::Limit).message.contains("limits.rows_per_record"));
}

#[test]
fn gzip_expansion() {
    let member = gzip(&vec![b' '; 1 << 20]);
    let report = Setup::new("").run_tuned(&member.repeat(2000), Tuning::default()).unwrap_err();
    assert!(report.reason == Reason::Limit && report.errors[0].message.contains("limits.gzip_ratio"), "{report:?}");
}

#[test]
fn a_pattern_that_backtracks() {
    let setup =
        Setup::with_schema(r#"{"properties": {"a": {"pattern": "^((?=a)a|a|aa)+(?=b)"}}}"#, "reject = 'record'");
    let report = setup
        .run_tuned(format!("{{\"a\": \"{}\"}}\n", "a".repeat(60)).repeat(1000).as_bytes(), Tuning::default())
        .unwrap_err();
    assert!(report.reason == Reason::Limit && report.errors[0].message.contains("backtracks"), "{report:?}");
}

#[test]
fn an_object_with_very_many_keys() {
    let members: String =
        (0..100_000).map(|key| format!("\"a long prefix {key} and a long suffix\": {key},")).collect();
    let setup = Setup::with_files(
        "[datasets.d]\nschema = 's.json'\n[tables.t]\ncolumns = { z = '$.z' }",
        &[("s.json", "{\"minProperties\": 100001}")],
    );
    assert_eq!(
        setup.run_tuned(format!("{{{members}\"z\": 1}}").as_bytes(), Tuning::default()).unwrap().tables,
        ["z\n1\n"]
    );
    let repeat = format!("{{{members}\"a long prefix 7 and a long suffix\": 8}}");
    assert_eq!(setup.run_tuned(repeat.as_bytes(), Tuning::default()).unwrap_err().reason, Reason::Syntax);
}
