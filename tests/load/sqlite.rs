//! What only SQLite does: it is a file, and has neither exact decimals nor times.

use std::os::unix::fs::PermissionsExt;

use crate::database::Product;
use crate::site::{Site, assert_says};

fn lines(site: &Site, sql: &str) -> Vec<String> {
    site.db.query(sql).into_iter().flatten().flatten().collect()
}

#[test]
fn a_number_is_a_number_where_that_is_exact_and_otherwise_its_text() {
    let site = Site::new(Product::Sqlite);
    site.configure(&["id", "n"], "key = 'id', types = { id = 'integer', n = 'decimal' }");
    let cases = [
        ("9", "integer 9"),
        ("10", "integer 10"),
        ("19.90", "real 19.9"),
        ("-9223372036854775808", "integer -9223372036854775808"),
        ("9007199254740993.0", "integer 9007199254740993"),
        ("9223372036854775808", "text 9223372036854775808"),
        ("12345678901234567.890", "text 12345678901234567.890"),
        ("0.10000000000000001", "text 0.10000000000000001"),
        ("1e400", "text 1e400"),
    ];
    let records: String = cases.iter().enumerate().map(|(id, (n, _))| format!(r#"{{"id": {id}, "n": {n}}}"#)).collect();
    // The second file replaces the rows of the first.
    for (second, key) in [(1, "a.json"), (2, "b.json")] {
        site.upload_and_load(key, second, &records);
        assert_eq!(lines(&site, "SELECT typeof(n) || ' ' || n FROM t ORDER BY id"), cases.map(|(_, stored)| stored));
    }
    assert_eq!(lines(&site, "SELECT n || '' FROM t WHERE n BETWEEN 9 AND 20 ORDER BY n"), ["9", "10", "19.9"]);
}

#[test]
fn a_column_whose_affinity_would_round_a_number_refuses_it() {
    let site = Site::new(Product::Sqlite);
    site.db.query("CREATE TABLE t (n numeric, r real)");
    site.configure(&["n", "r"], "");
    for (second, column) in [(1, "n"), (2, "r")] {
        site.upload("a.json", second, format!(r#"{{"{column}": 12345678901234567.89}}"#));
        site.assert_rejected(&[&format!("column \"{column}\""), "float"]);
    }
}

#[test]
fn spellings_of_one_key_are_one_key_and_a_version_is_an_instant() {
    let site = Site::new(Product::Sqlite);
    let load = "key = ['n', 'at'], version = 'v', types = { n = 'decimal', at = 'timestamp', v = 'timestamp' }";
    site.configure(&["n", "at", "v"], load);
    let record =
        |n: &str, at: &str, v: &str| format!(r#"{{"n": {n}, "at": "2024-01-01T{at}", "v": "2024-01-01T{v}"}}"#);
    site.upload_and_load("a.json", 1, record("12345678901234567.890", "02:00:00+02:00", "10:00:00Z"));
    site.upload_and_load("b.json", 2, record("12345678901234567.89", "00:00:00.0Z", "09:00:00.000001-0100"));
    site.upload_and_load("c.json", 3, record("1234567890123456789e-2", "00:00:00Z", "11:00:00+01:00"));
    assert_eq!(
        site.db.rows(&["n", "at", "v"]),
        ["12345678901234567.89 2024-01-01T00:00:00Z 2024-01-01T09:00:00.000001-01:00"]
    );
}

#[test]
fn a_table_that_replaces_rows_by_itself_is_refused() {
    let site = Site::new(Product::Sqlite);
    site.db.query("CREATE TABLE t (v text UNIQUE ON CONFLICT REPLACE)");
    site.configure(&["v"], "");
    site.upload("a.json", 1, r#"{"v": 1} {"v": 1}"#);
    site.assert_fails(&["ON CONFLICT REPLACE"]);
}

#[test]
fn tables_whose_names_differ_only_in_case_stay_apart() {
    let site = Site::new(Product::Sqlite);
    site.configure_with("[tables.T]\nload = { url = { env = 'DB' } }", "", &[], "");
    site.upload("a.json", 1, r#"{"v": 1}"#);
    assert_eq!((&site.load()["rows"], site.db.count("T")), (&2.into(), 1));
}

#[test]
fn a_name_that_sqlite_keeps_for_itself_is_avoided() {
    let site = Site::new(Product::Sqlite);
    site.configure(&["sqlite_version", "_rowid_"], "table = 'sqlite_master', key = 'sqlite_version'");
    for second in [1, 2] {
        site.upload_and_load("a.json", second, format!(r#"{{"sqlite_version": 1, "_rowid_": {second}}}"#));
    }
    let table = &lines(&site, "SELECT table_name FROM _silversmith_tables")[0];
    assert_eq!(site.db.query(&format!("SELECT * FROM {table}")), [[Some("1".to_owned()), Some("2".to_owned())]]);
}

#[test]
fn the_file_lies_beside_the_configuration_and_only_a_load_creates_it() {
    let site = Site::new(Product::Sqlite);
    site.write("project/shop.toml", "[tables.t]\nload = { url = 'sqlite:db/shop.db' }");
    site.write("in/a.json", r#"{"v": 1}"#);
    site.run(&["run", "in", "--out", "out", "--config", "project/shop.toml"], 0);
    assert_says(&site.run(&["check", "--config", "project/shop.toml"], 0), &["will create"]);
    assert!(!site.path("project/db").exists());
    assert_says(&site.run(&["load", "--out", "out"], 0), &["1 row from 1 file"]);
    assert_eq!(site.path("project/db/shop.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    site.write("project/db/shop.db", "These are somebody's notes, and far too many of them for an empty database.");
    assert_says(&site.run(&["load", "--out", "out"], 2), &["shop.db", "not a database"]);
}

#[test]
fn only_a_sqlite_url_may_stand_in_the_configuration() {
    let site = Site::new(Product::Sqlite);
    for (url, why) in
        [("postgres://u@h/d", "env ="), ("sqlite:///a.db", "sqlite:shop.db"), ("sqlite:", "must name a file")]
    {
        site.write("silversmith.toml", format!("[tables.t]\nload = {{ url = '{url}' }}"));
        assert_says(&site.run(&["load"], 2), &[why]);
    }
}
