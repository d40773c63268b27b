//! The configuration file.

use engine::Records;
use silversmith_pipeline::config::{Config, KeyPattern, Overrides, Route};

use crate::harness::{Memory, configure};

#[test]
fn every_problem_is_reported_with_its_line() {
    let toml = "[datasets.d]\nencoding = 'klingon'\nschema = 'gone.json'\n\n[tables.t]\ndataset = 'e'\n\n[tables.u]\ndelimiter = '||'";
    let lines: Vec<_> =
        configure(toml, &[]).unwrap_err().problems.iter().map(|problem| problem.line.unwrap()).collect();
    assert_eq!(lines, [2, 3, 6, 9]);
}

#[test]
fn mistakes_are_named() {
    let keyed = "load = { url = { env = 'DB' }, key = ['a'] }";
    for (table, cause) in [
        ("delimeter = ','", "silversmith.toml:2:1: unknown field `delimeter`"),
        ("columns = { a = '$.x[*]', b = '$.y[*].z' }", "unrelated arrays"),
        ("columns = { id = 'customer.id' }", "as in $.customer.id"),
        ("columns = { a = '$..a' }", "not supported"),
        ("columns = { a = '{thread}' }", "not captured"),
        ("header\u{a0}= true", "no-break space"),
        ("delimiter = “;”", "typographic quotes"),
        ("columns = {}", "needs a column"),
        ("merge = '../all.csv'", "under csv"),
        ("null = 'a,b'", "cannot stand for null"),
        (&format!("columns = {{ a = '$.x[*]' }}\n{keyed}"), "under [*]"),
        (&format!("drop_empty = true\n{keyed}"), "drop_empty"),
        (&format!("for = 'spreadsheet'\n{keyed}"), "always for = \"database\""),
    ] {
        let error = configure(&format!("[tables.t]\n{table}"), &[]).unwrap_err().to_string();
        assert!(error.contains(cause), "{table}: {error}");
    }
    assert!(configure("[tables.'../t']", &[]).unwrap_err().to_string().contains("folder"));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let toml = "\u{feff}[storage]\r\n\r\nraw = 'données brutes'\r\n";
    for bytes in [toml.as_bytes().to_vec(), toml.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let storage = Config::parse("c", &bytes, &Overrides::default(), &Memory(&[])).unwrap().storage;
        assert_eq!((&*storage.raw, &*storage.csv), ("données brutes", "data/csv"));
    }
}

#[test]
fn a_file_belongs_to_the_first_dataset_that_matches() {
    let config =
        configure("[storage]\nignore = ['*.txt']\n[datasets.z]\nmatch = 'a/*.json'\n[datasets.a]\nmatch = 'a/**'", &[])
            .unwrap();
    let routes = ["a/1.json", "a/b/1.json", "read me.txt", "b.json"].map(|key| match config.route(key) {
        Route::Dataset(dataset, _) => dataset.name.clone(),
        Route::Ignored => "ignored".to_owned(),
        Route::Unmatched => "unmatched".to_owned(),
    });
    assert_eq!(routes, ["z", "a", "ignored", "unmatched"]);
}

#[test]
fn patterns_match_and_capture() {
    let capture = |pattern: &str, key| {
        Some(pattern.parse::<KeyPattern>().unwrap().captures(key)?.get("x").unwrap_or("").to_owned())
    };
    assert_eq!(capture("**/{x}.{json,jsonl}", "a/b/c.d.jsonl").as_deref(), Some("c.d"));
    assert_eq!(capture("**/{x}.json", "top.json").as_deref(), Some("top"));
    assert_eq!(capture("{x}/*.json", "a/b/c.json"), None);
    assert_eq!(capture("day-[0-9]?(1).json", "day-1x(1).json").as_deref(), Some(""));
    assert_eq!(capture("[!.]*", ".hidden"), None);
    assert!(["{x}/{x}", "{x", "a\\b", "orders/"].iter().all(|pattern| pattern.parse::<KeyPattern>().is_err()));
}

#[test]
fn the_longest_records_path_reads_back_from_metadata() {
    let path = |names| format!("${}", ".a".repeat(names));
    let longest = Records::at(&path(255)).unwrap();
    assert_eq!(longest.to_string().parse(), Ok(longest));
    assert!(Records::at(&path(256)).unwrap_err().to_string().contains("more than 256 steps"));
}
